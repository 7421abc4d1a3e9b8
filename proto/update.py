"""An update as numpy arrays. `guidance.proto` gives the meaning of each field."""

from dataclasses import dataclass
from enum import Enum, IntEnum
from functools import cached_property

import numpy as np

from ..arrays import Array


class State(Enum):
    NOT_READY = 0
    DEFORMED = 1
    RIGID_ONLY = 2
    NO_CONTACT = 3
    FROZEN = 4
    INVALID = 5


class Support(IntEnum):
    OUTSIDE_VOLUME = 0
    EXTRAPOLATED = 1
    MEASURED = 2


@dataclass(frozen=True, eq=False)
class Target:
    """A planned point or path, (N, 3) in LPS. Unless DEFORMED, nobody knows where it is now."""

    name: str
    planned_mm: Array
    now_mm: Array | None = None
    support: Array | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Update:
    """One frame, or a heartbeat. What does not exist in its state is None."""

    state: State
    reason: str = ""
    sequence: int = 0
    age_s: float = 0.0  # Since capture. From a Client, an upper bound at the time it is yielded.
    force_n: float | None = None
    warnings: tuple[str, ...] = ()

    boot_id: str = ""
    case_id: str = ""
    volume_id: str = ""
    calibration_id: str = ""
    keyframe_id: str = ""
    models: tuple[str, ...] = ()
    backend: str = ""

    ultrasound: Array | None = None  # uint8
    lps_from_ultrasound: Array | None = None
    stiffness_grid: Array | None = None  # Coarse, over the ultrasound; NaN where unknown.

    lps_from_pixel: Array | None = None
    slice_hu: Array | None = None  # (H, W) int16
    rigid_slice_hu: Array | None = None
    field_grid_mm: Array | None = None  # (h, w, 3): coarse, over the slice.
    support: Array | None = None  # (H, W) uint8, of Support

    targets: tuple[Target, ...] = ()

    @cached_property
    def field_mm(self) -> Array | None:
        """(H, W, 3) in LPS, such that slice(x) = cbct(x + field(x))."""
        if self.slice_hu is None:
            return None
        if self.field_grid_mm is None:
            return np.zeros((*self.slice_hu.shape, 3), np.float32)
        return _expanded(self.field_grid_mm, self.slice_hu.shape)

    @cached_property
    def stiffness(self) -> Array | None:
        """Relative compliance at each pixel of the ultrasound: higher is softer."""
        if self.stiffness_grid is None or self.ultrasound is None:
            return None
        return _expanded(self.stiffness_grid, self.ultrasound.shape)


def _expanded(grid: Array, shape: tuple[int, ...]) -> Array:
    """Bilinear resize, as OpenCV's, which a client need not have."""
    for axis in (1, 0):
        nodes, pixels = grid.shape[axis], shape[axis]
        if nodes == pixels:
            continue
        position = np.clip((np.arange(pixels) + 0.5) * nodes / pixels - 0.5, 0, nodes - 1)
        weight = (position % 1).astype(np.float32).reshape(-1, *[1] * (grid.ndim - axis - 1))
        before = grid.take(position.astype(np.intp), axis)
        grid = grid.take(np.ceil(position).astype(np.intp), axis) - before
        grid *= weight
        grid += before
    return grid
