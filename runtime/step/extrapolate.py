"""Continues a measured field over the whole slice. All of this is a guess, and is marked so.

Everything here lies on the slice's cells, in cells.
"""

import cv2
import numpy as np

from ...arrays import Array, Mask
from ...calibration.geometry.fields import jacobian_determinant, length, warp
from .grids import blurred, filled, scaled, smoothstep

# A fade over three times the displacement squeezes tissue to a half at most.
_FADE_PER_DISPLACEMENT = 3
_MIN_BONE_CELLS = 6
_MAX_BONES = 24
# Tissue slides over bone and poses are noisy, so a small shift at its surface does not move it.
# A vertebra or a pelvis takes more convincing than a rib.
_BONE_SLACK_MM = 0.3
_HEAVY_BONE_SLACK_MM = 1.5
_HEAVY_BONE_MM2 = 900
_BONE_REACH_CELLS = 12
_MAX_STRAIN_BESIDE_BONE = 0.5
_MIN_AREA_CHANGE = 0.1
_MAX_UNFOLDING_STEPS = 60


def extrapolate(
    field: Array, measured: Mask, fan: Mask, bone: Mask, fade_mm: float, cell_mm: float
) -> Array | None:
    """`bone` is where the CBCT has it. None if the result cannot be kept from folding."""
    reach = max(fade_mm / cell_mm, _FADE_PER_DISPLACEMENT * float(length(field).max()))
    field = scaled(field, 1 - smoothstep((_distance_to(fan) - 1) / reach))
    field, in_bone = _with_rigid_bones(field, measured, bone, cell_mm)
    return _unfolded(field, measured, in_bone)


def _distance_to(mask: Mask) -> Array:
    return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)


def _with_rigid_bones(
    field: Array, measured: Mask, bone: Mask, cell_mm: float
) -> tuple[Array, Mask]:
    """Shift each bone as one piece, and let the tissue around it take up the difference."""
    in_bone = np.zeros_like(bone)
    count, labels, stats, _ = cv2.connectedComponentsWithStats(bone.astype(np.uint8))
    if count == 1:
        return field, in_bone
    rimmed = cv2.dilate(labels.astype(np.uint16), np.ones((3, 3), np.uint8))
    touched = warp(rimmed, field, cv2.INTER_NEAREST)[measured]
    seen = field[measured]
    distance = _distance_to(measured)
    rigid = field.copy()
    for label in 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA], kind="stable")[:_MAX_BONES]:
        surface = seen[touched == label]
        # Sound does not enter bone: what it sees deep into is something else that is dense.
        if stats[label, cv2.CC_STAT_AREA] < _MIN_BONE_CELLS or len(surface) > 0.4 * len(seen):
            continue
        left, top, width, height = stats[label, :4]
        rows, columns = np.nonzero(labels[top : top + height, left : left + width] == label)
        rows, columns = rows + top, columns + left
        if len(surface) >= 3:
            shift = np.median(surface, axis=0)
            heavy = width * height * cell_mm**2 > _HEAVY_BONE_MM2
            slack = (_HEAVY_BONE_SLACK_MM if heavy else _BONE_SLACK_MM) / cell_mm
            shift *= smoothstep(np.hypot(*shift) / slack - 1)
        else:
            # An unseen bone stays put, unless measured tissue would have to pass through it.
            nearest = distance[rows, columns].argmin()
            at = rows[nearest], columns[nearest]
            room = _MAX_STRAIN_BESIDE_BONE * distance[at]
            shift = field[at] * max(0, 1 - room / max(float(np.hypot(*field[at])), 1e-6))
        rows = np.clip(rows - round(float(shift[1])), 0, bone.shape[0] - 1)
        columns = np.clip(columns - round(float(shift[0])), 0, bone.shape[1] - 1)
        rigid[rows, columns], in_bone[rows, columns] = shift, True
    # One more cell, so that interpolation does not bend the rim.
    rim = cv2.dilate(in_bone.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
    around = cv2.blur(in_bone.astype(np.float32), (3, 3))
    rigid = scaled(cv2.blur(scaled(rigid, in_bone), (3, 3)), 1 / np.maximum(around, 1e-6))
    in_bone = rim & ~measured
    held = in_bone | measured | (_distance_to(in_bone) > _BONE_REACH_CELLS)
    return field + filled(scaled(rigid - field, in_bone), held), in_bone


def _unfolded(field: Array, measured: Mask, in_bone: Mask) -> Array | None:
    """Smooth the guess around any fold. Bone gives way only if soft tissue cannot."""
    for step in range(_MAX_UNFOLDING_STEPS):
        area_change = jacobian_determinant(field)
        if area_change.min() > (0 if step else _MIN_AREA_CHANGE):
            return field
        side = 5 + 2 * min(step, 8)
        tight = (area_change <= 2 * _MIN_AREA_CHANGE).astype(np.uint8)
        free = (cv2.dilate(tight, np.ones((side, side), np.uint8)) > 0) & ~measured
        if step < _MAX_UNFOLDING_STEPS // 6:
            free &= ~in_bone
        field = field + scaled(blurred(field, 1.5) - field, free)
    return None
