"""The CPU's fast reslice: the values of `trilinear`, from far fewer reads of the volume.

The field lies in the plane, so the rigid and the warped slice read the same thin slab of voxels.
Seen along the volume's axis that is nearest the plane's normal, each column of the slab holds a few
voxels in a row. Voxel k goes to layer k modulo that count. Neighbouring columns then agree on what
each layer holds near the plane, and two bilinear remaps give the trilinear value.
"""

import math

import cv2
import numpy as np

from ...arrays import Array, Mask
from ...calibration.volumes.volume import Volume
from .grids import CELL_PX
from .reslice import DirectReslicer, in_bands, index_nodes

# Before version 5, OpenCV rounds positions to 1/32 of a voxel: up to 15 HU at the edge of bone.
_REMAP_IS_EXACT = int(cv2.__version__.split(".")[0]) >= 5
_MAX_VOXELS_PER_PIXEL = 8
_MAX_ROWS = 16384
_MARGIN_VOXELS = 2
_BAND_VOXELS = 32768


class CpuReslicer:
    def __init__(self, volume: Volume) -> None:
        self._direct = DirectReslicer(volume)
        self._voxels, self._sizes = volume.hu.ravel(), np.array(volume.hu.shape[::-1])
        self._slab: _Slab | None = None

    def sample(self, index_from_pixel: Array, field_px: Array) -> tuple[Array, Mask]:
        nodes = index_nodes(index_from_pixel, field_px)
        # One voxel past each face, which repeats the outermost value.
        low = np.floor(nodes.min(axis=(1, 2))).clip(-1, self._sizes).astype(int)
        high = np.ceil(nodes.max(axis=(1, 2))).clip(-1, self._sizes).astype(int)
        slab = self._slab
        if slab is None or not slab.holds(index_from_pixel, low, high):
            slab = _Slab(index_from_pixel, low - _MARGIN_VOXELS, high + _MARGIN_VOXELS)
            size = len(field_px) * CELL_PX
            wasteful = math.prod(slab.shape) > _MAX_VOXELS_PER_PIXEL * size**2
            if (
                wasteful
                or max(slab.shape[0] * slab.shape[1], slab.shape[2]) > _MAX_ROWS
                or not _REMAP_IS_EXACT
            ):
                return self._direct.sample(index_from_pixel, field_px)
            slab.read(self._voxels, self._sizes)
            self._slab = slab
        return slab.sample(nodes, self._sizes)

    def close(self) -> None:
        self._slab = None


class _Slab:
    def __init__(self, index_from_pixel: Array, low: Array, high: Array) -> None:
        self._plane, self._low, self._high = index_from_pixel, low, high
        normal = np.cross(index_from_pixel[:3, 0], index_from_pixel[:3, 1])
        self._through = int(np.abs(normal).argmax())
        self._axes = [axis for axis in range(3) if axis != self._through]
        self._slopes = -normal[self._axes] / normal[self._through]
        self._height = normal @ index_from_pixel[:3, 3] / normal[self._through]
        layers = math.ceil(2.01 + 2 * np.abs(self._slopes).sum())
        columns, rows = (high - low + 1)[self._axes].tolist()
        self.shape: tuple[int, int, int] = layers, rows, columns

    def holds(self, index_from_pixel: Array, low: Array, high: Array) -> bool:
        within = (low >= self._low) & (high <= self._high)
        return bool(within[self._axes].all()) and np.array_equal(index_from_pixel, self._plane)

    def read(self, voxels: Array, sizes: Array) -> None:
        layers, rows, columns = self.shape
        strides = np.array([1, sizes[0], sizes[0] * sizes[1]]).tolist()
        heights, addresses = [], []
        for axis, slope in zip(self._axes, self._slopes, strict=True):
            steps = np.arange(self._low[axis], self._high[axis] + 1)
            heights.append(((self._height / 2 + slope * steps) / layers).astype(np.float32))
            addresses.append(steps.clip(0, sizes[axis] - 1).astype(np.int32) * strides[axis])
        # The first layer comes again at the end, so that each has a next one.
        self._hu = np.empty((layers + 1, rows, columns), np.float32)
        last, stride = int(sizes[self._through]) - 1, strides[self._through]
        step = max(_BAND_VOXELS // columns, 1)
        for band in (slice(top, top + step) for top in range(0, rows, step)):
            height = heights[1][band, None] + heights[0]
            address = addresses[1][band, None] + addresses[0]
            inner = layers < layers * height.min() and layers * height.max() < last - layers
            for layer in range(layers):
                voxel = np.rint(height - layer / layers).astype(np.int32) * layers + layer
                voxel = voxel if inner else voxel.clip(0, last)
                self._hu[layer, band] = voxels.take(voxel * stride + address)
        self._hu[layers] = self._hu[0]

    def sample(self, nodes: Array, sizes: Array) -> tuple[Array, Mask]:
        layers, rows, columns = self.shape
        stack = self._hu.reshape(-1, columns)
        left, top = self._low[self._axes].tolist()

        def interpolate(index: list[Array], _: bool) -> Array:
            whole = np.floor(index[self._through])
            layer = whole - layers * np.floor((whole + 0.5) / layers)
            x, y = index[self._axes[0]] - left, index[self._axes[1]] + (layer * rows - top)
            low, high = (
                cv2.remap(image, x, y, cv2.INTER_LINEAR) for image in (stack, stack[rows:])
            )
            return np.asarray(low + (high - low) * (index[self._through] - whole))

        return in_bands(nodes, sizes, interpolate)
