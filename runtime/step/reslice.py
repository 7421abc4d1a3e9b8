"""Trilinear sampling of the volume on a warped plane. One definition serves the CPU and the GPU."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from ...arrays import Array, Mask
from ...calibration.volumes.volume import Volume
from .grids import resized

OUTSIDE_HU = -1024
# Rows are sampled in bands whose intermediate arrays stay in the cache.
_BAND_PIXELS = 16384


class Reslicer(Protocol):
    def sample(self, index_from_pixel: Array, field_px: Array | None) -> tuple[Array, Mask]:
        """The int16 slice, and where it is inside the volume. `field_px` is on the cells."""


def trilinear(ops: Any, voxels: Any, shape: Sequence[int], index: Sequence[Any]) -> tuple[Any, Any]:
    """HU at (x, y, z) indices of a flattened volume, and whether each is inside it.

    `ops` computes, as numpy does, or records a graph. As in ITK, a voxel reaches half a step past
    its centre, and the outermost value holds there.
    """
    sizes, strides = shape[::-1], (1, shape[2], shape[2] * shape[1])
    first, beyond, fractions, offsets = None, None, [], [0]
    for position, size, stride in zip(index, sizes, strides, strict=True):
        held = ops.clip(position, 0, size - 1)
        past = abs(position - held)
        beyond = past if beyond is None else ops.maximum(beyond, past)
        whole = ops.clip(ops.floor(held), 0, max(size - 2, 0))
        fractions.append(held - whole)
        start = ops.integer(whole) * stride
        first = start if first is None else first + start
        offsets += [offset + (stride if size > 1 else 0) for offset in offsets]
    corners = [ops.take(voxels, first, offset) for offset in offsets]
    for fraction in fractions:
        corners = [
            ops.mix(low, high, fraction)
            for low, high in zip(corners[::2], corners[1::2], strict=True)
        ]
    assert beyond is not None
    return corners[0], beyond <= 0.5


def to_slice(hu: Array, inside: Mask) -> Array:
    slice_hu = np.rint(hu).clip(-32768, 32767).astype(np.int16)
    if not inside.all():
        slice_hu[~inside] = OUTSIDE_HU
    return np.asarray(slice_hu)


class _Numpy:
    floor, maximum = np.floor, np.maximum

    @staticmethod
    def clip(values: Array, low: float, high: float) -> Array:
        return values.clip(np.float32(low), np.float32(high))

    @staticmethod
    def integer(values: Array) -> Array:
        return values.astype(np.int32)

    @staticmethod
    def take(voxels: Array, first: Array, offset: int) -> Array:
        return voxels[offset:].take(first).astype(np.float32)

    @staticmethod
    def mix(low: Array, high: Array, fraction: Array) -> Array:
        high -= low
        high *= fraction
        high += low
        return high


class CpuReslicer:
    def __init__(self, volume: Volume, size_px: int) -> None:
        self._voxels, self._shape = volume.hu.ravel(), volume.hu.shape
        self._size_px = size_px

    def sample(self, index_from_pixel: Array, field_px: Array | None) -> tuple[Array, Mask]:
        size = self._size_px
        matrix = index_from_pixel[:3].astype(np.float32)
        steps = np.arange(size, dtype=np.float32)
        columns, rows = (
            np.broadcast_to(steps, (size, size)),
            np.broadcast_to(steps[:, None], (size, size)),
        )
        if field_px is not None:
            columns = columns + resized(field_px[..., 0], (size, size))
            rows = rows + resized(field_px[..., 1], (size, size))
        slice_hu, inside = np.empty((size, size), np.int16), np.empty((size, size), np.bool_)
        height = max(_BAND_PIXELS // size, 1)
        for top in range(0, size, height):
            band = slice(top, top + height)
            index = [x * columns[band] + y * rows[band] + origin for x, y, _, origin in matrix]
            hu, inside[band] = trilinear(_Numpy, self._voxels, self._shape, index)
            slice_hu[band] = to_slice(hu, inside[band])
        return slice_hu, inside
