"""Displacement fields: float32 (H, W, 2), (x, y) in pixels.

Fields pull back: `target(p) = moving(p + field(p))`. Pixel centres lie at whole coordinates.
"""

from functools import lru_cache

import cv2
import numpy as np

from ...arrays import Array


@lru_cache(maxsize=16)
def pixel_grid(height: int, width: int) -> Array:
    """The (x, y) of every pixel. Shared between callers, so read-only."""
    rows, columns = np.indices((height, width), dtype=np.float32)
    grid = np.dstack((columns, rows))
    grid.flags.writeable = False
    return grid


def sample(
    image: Array,
    points_px: Array,
    interpolation: int = cv2.INTER_LINEAR,
    border: int = cv2.BORDER_REPLICATE,
) -> Array:
    """Read `image` at float32 (H, W, 2) positions."""
    return cv2.remap(image, points_px, None, interpolation, borderMode=border)  # type: ignore[call-overload,no-any-return,unused-ignore]


def warp(
    moving: Array,
    field_px: Array,
    interpolation: int = cv2.INTER_LINEAR,
    border: int = cv2.BORDER_REPLICATE,
) -> Array:
    return sample(moving, pixel_grid(*field_px.shape[:2]) + field_px, interpolation, border)


def compose(first_px: Array, then_px: Array) -> Array:
    """The field that warps as `first_px` followed by `then_px` does."""
    return np.asarray(then_px + warp(first_px, then_px))


def invert(field_px: Array, steps: int = 30) -> Array:
    """The field that undoes an unfolded one.

    Half steps converge for stretches up to four; the plain fixed point stops at two.
    """
    inverse_px = np.zeros_like(field_px)
    for _ in range(steps):
        inverse_px -= 0.5 * compose(field_px, inverse_px)
    return inverse_px


def length(vectors: Array) -> Array:
    """The length of each (x, y) vector."""
    # cv2.magnitude's last bit depends on memory alignment, and replay must repeat exactly.
    x, y = cv2.split(vectors)
    return np.asarray(np.sqrt(x * x + y * y))


def round_trip_residual_px(forward_px: Array, backward_px: Array) -> Array:
    """How far from its start each target pixel lands, going to the moving image and back."""
    return length(compose(backward_px, forward_px))


def jacobian_determinant(field_px: Array) -> Array:
    """Local area change, by central differences. At or under zero, the field folds."""
    (x_down, x_across), (y_down, y_across) = map(np.gradient, cv2.split(field_px))
    return np.asarray((1 + x_across) * (1 + y_down) - x_down * y_across)


def resize_field(field_px: Array, height: int, width: int) -> Array:
    """The same motion for both images resized to (height, width)."""
    old_height, old_width = field_px.shape[:2]
    if (old_height, old_width) == (height, width):
        return field_px
    scaled_px = cv2.transform(field_px, np.diag([width / old_width, height / old_height]))
    return cv2.resize(scaled_px, (width, height), interpolation=cv2.INTER_LINEAR)
