"""The rigid transform between paired points (Arun et al., 1987)."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...errors import InputError
from ..geometry.rigid import transform_points
from .streams import nearest_rotation, rms

MIN_POINTS = 4  # three always fit their own mirror image, and leave none to check against
MAX_POINTS = 1000
_MIN_SPREAD_MM = 3.0


@dataclass(frozen=True)
class PointFit:
    fixed_from_moving: Array
    errors_mm: Array
    held_out_mm: Array
    """Each point's error under a fit to the others."""


def align(fixed_mm: Array, moving_mm: Array) -> Array:
    fixed_mean, moving_mean = fixed_mm.mean(axis=0), moving_mm.mean(axis=0)
    matrix = np.eye(4)
    matrix[:3, :3] = nearest_rotation((fixed_mm - fixed_mean).T @ (moving_mm - moving_mean))
    matrix[:3, 3] = fixed_mean - matrix[:3, :3] @ moving_mean
    return matrix


def _errors_mm(fixed_mm: Array, moving_mm: Array, fit_on: Array | slice = slice(None)) -> Array:
    placed_mm = transform_points(align(fixed_mm[fit_on], moving_mm[fit_on]), moving_mm)
    return np.asarray(np.linalg.norm(placed_mm - fixed_mm, axis=1))


def fit_points(fixed_mm: Array, moving_mm: Array) -> PointFit:
    count = len(fixed_mm)
    if count != len(moving_mm):
        raise InputError(f"there are {count} landmarks but {len(moving_mm)} measured points")
    if count < MIN_POINTS:
        raise InputError(f"{count} points are too few; at least {MIN_POINTS} are needed")
    if count > MAX_POINTS:
        raise InputError(f"{count} points are past the limit of {MAX_POINTS}")
    fixed_spread, moving_spread = (
        np.linalg.svd(points - points.mean(axis=0), compute_uv=False) / np.sqrt(count)
        for points in (fixed_mm, moving_mm)
    )
    if min(fixed_spread[0], moving_spread[0]) < 1:
        raise InputError("the points lie within a millimetre or so; are they in metres, not mm?")
    if not 0.8 < (ratio := rms(fixed_spread) / rms(moving_spread)) < 1.25:
        raise InputError(
            f"one set of points is {ratio:.3g} times the other's size; check the units"
        )
    if fixed_spread[1] < max(_MIN_SPREAD_MM, fixed_spread[0] / 20):
        raise InputError("the points lie along a line, which leaves the rotation about it open")
    errors_mm = _errors_mm(fixed_mm, moving_mm)
    if rms(errors_mm) > 3 * rms(_errors_mm(fixed_mm * (-1, 1, 1), moving_mm)) + 0.5:
        raise InputError(
            "the two sets are mirror images: one axis has the wrong sign, or left and right "
            "are swapped"
        )
    others = ~np.eye(count, dtype=bool)
    held_out_mm = [_errors_mm(fixed_mm, moving_mm, keep)[at] for at, keep in enumerate(others)]
    return PointFit(align(fixed_mm, moving_mm), errors_mm, np.array(held_out_mm))
