"""Resampling and correlation for the compact networks.

Fields are (N, 2, h, w), (x, y), in pixels of the full image whatever their own grid. Dense
matrix products stand in for resizing and for shifted products: on these small grids they are
several times faster in onnxruntime and PyTorch than the operators they replace.
"""

from functools import cache

import numpy as np
import torch
from scipy.interpolate import CubicSpline
from torch import Tensor
from torch.nn import functional

from ...arrays import Array


def constant(values: Array, like: Tensor) -> Tensor:
    return torch.as_tensor(values.astype(np.float32), device=like.device)


def size_of(maps: Tensor) -> tuple[int, int]:
    """Height and width as plain numbers, also while tracing."""
    return int(maps.shape[-2]), int(maps.shape[-1])


def separable(maps: Tensor, rows: Array, columns: Array) -> Tensor:
    """Apply one matrix down the rows and another along the columns."""
    return constant(rows, maps) @ (maps @ constant(columns.T, maps))


def _centres(count: int) -> Array:
    return (np.arange(count) + 0.5) / count


@cache
def _spline_matrix(new: int, old: int) -> Array:
    spline = CubicSpline(_centres(old), np.eye(old), bc_type="natural")
    matrix = spline(_centres(new))
    # The spline's far tails would be denormal floats, which are slow.
    return np.where(np.abs(matrix) < 1e-7, 0, matrix)


def resample(field_px: Tensor, height: int, width: int) -> Tensor:
    """Cubic interpolation that carries the slope on to the border, as a strain does."""
    old_height, old_width = size_of(field_px)
    if (old_height, old_width) == (height, width):
        return field_px
    return separable(field_px, _spline_matrix(height, old_height), _spline_matrix(width, old_width))


@cache
def _gaussian_matrix(new: int, old: int, sigma: float) -> Array:
    distance = (_centres(new)[:, None] - _centres(old)) * old / sigma
    weights = np.exp(-0.5 * distance**2) * (np.abs(distance) < 4)
    return np.asarray(weights / weights.sum(1, keepdims=True))


def blur(maps: Tensor, sigma: float, size: tuple[int, int] | None = None) -> Tensor:
    """A Gaussian of `sigma` input cells, read out on a grid of `size`."""
    old = size_of(maps)
    rows, columns = (_gaussian_matrix(n, o, sigma) for n, o in zip(size or old, old, strict=True))
    return separable(maps, rows, columns)


def sampling_grid(field_px: Tensor, size: tuple[int, int], image_size: tuple[int, int]) -> Tensor:
    """Where each cell of a grid of `size` reads from, in `grid_sample`'s coordinates."""
    units = constant(2 / np.array(image_size[::-1]).reshape(2, 1, 1), field_px)
    own = np.stack(np.meshgrid(*(2 * _centres(count) - 1 for count in size_of(field_px)[::-1])))
    # The spline reproduces straight lines, so the identity can be added on the coarse grid.
    return resample(field_px * units + constant(own, field_px), *size).permute(0, 2, 3, 1)


def warp(
    maps: Tensor,
    field_px: Tensor,
    image_size: tuple[int, int] | None = None,
    padding: str = "zeros",
) -> Tensor:
    """Pull `maps` back through a field. They cover an image of `image_size`, or are that image."""
    grid = sampling_grid(field_px, size_of(maps), image_size or size_of(maps))
    return functional.grid_sample(maps, grid, padding_mode=padding, align_corners=False)


def correlate(target: Tensor, moving: Tensor, radius: int) -> Tensor:
    """Dot products of each target cell with its neighbours in `moving`, rows of offsets first.

    `moving` may be a whole number of times denser than `target`; offsets are in its cells.
    """
    (height, width), span = size_of(target), 2 * radius + 1
    step = size_of(moving)[1] // width
    padded_width = step * width + 2 * radius
    cells = target.permute(0, 2, 3, 1)
    rows = functional.pad(moving, (radius,) * 4).permute(0, 2, 1, 3).contiguous()
    band = step * np.arange(width)[:, None] + np.arange(span)
    wanted = torch.as_tensor((band + padded_width * np.arange(width)[:, None]).ravel())
    products = [
        (cells @ rows[:, dy : dy + step * height : step])
        .flatten(2)
        .index_select(2, wanted.to(target.device))
        .reshape(-1, height, width, span)
        for dy in range(span)
    ]
    return torch.cat(products, 3).permute(0, 3, 1, 2)
