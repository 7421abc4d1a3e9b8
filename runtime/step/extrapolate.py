"""Continues a measured field over the whole slice. All of this is a guess, and is marked so.

Everything here lies on the slice's cells, in cells.
"""

import cv2
import numpy as np

from ...arrays import Array, Mask
from ...calibration.geometry.fields import jacobian_determinant, length, warp
from ...proto.update import State
from .grids import blurred, filled, regridded, scaled, smoothstep
from .states import Refusal

# A fade over three times the displacement squeezes tissue to a half at most.
_FADE_PER_DISPLACEMENT = 3
_MIN_BONE_CELLS = 6
_MAX_BONES = 24
_MAX_MARROW_MM2 = 2500  # a vertebral body, but not a skull
_MAX_SEEN_BONE_SHARE = 0.75
_MAX_BONE_SHARE_OF_SEEN = 0.15
_HEAVY_BONE_SLACK_MM = 2.0
_HEAVY_BONE_MM2 = 900
_BONE_REACH_CELLS = 12
_MAX_STRAIN_BESIDE_BONE = 0.5
_MIN_AREA_CHANGE = 0.1
_MAX_UNFOLDING_STEPS = 60


def extrapolate(
    field: Array, measured: Mask, fan: Mask, bone: Mask, fade_mm: float, cell_mm: float
) -> tuple[Array, Mask]:
    """The whole field, and the cells whose measurement gave way to bone.

    `bone` is where the CBCT has it.
    """
    reach = max(fade_mm / cell_mm, _FADE_PER_DISPLACEMENT * float(length(field).max()))
    field = scaled(field, 1 - smoothstep((_distance_to(fan) - 1) / reach))
    shifts, in_bone = _bone_shifts(field, measured, bone, cell_mm)
    # Soft tissue around a bone takes up the difference.
    beside = cv2.dilate(in_bone.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    if in_bone.any():
        held = in_bone | (measured & ~beside) | (_distance_to(in_bone) > _BONE_REACH_CELLS)
        field = field + filled(scaled(shifts - field, in_bone), held)
    return _unfolded(field, measured & ~beside, in_bone), in_bone


def _distance_to(mask: Mask) -> Array:
    return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)


def _with_marrow(bone: Mask, cell_mm: float) -> Array:
    solid = bone.astype(np.uint8)
    for outline in cv2.findContours(solid, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        # The outline of a hole runs the other way round, so its area is positive.
        if 0 < cv2.contourArea(outline, oriented=True) * cell_mm**2 < _MAX_MARROW_MM2:
            cv2.drawContours(solid, [outline], -1, 1, cv2.FILLED)
    return solid


def _bone_shifts(field: Array, measured: Mask, bone: Mask, cell_mm: float) -> tuple[Array, Mask]:
    """One rigid motion for each bone, on the cells where that bone now is."""
    shifts, in_bone = np.zeros_like(field), np.zeros_like(bone)
    count, labels, stats, _ = cv2.connectedComponentsWithStats(_with_marrow(bone, cell_mm))
    if count == 1:
        return shifts, in_bone
    # One more cell, so that interpolation does not bend the rim.
    rimmed = cv2.dilate(labels.astype(np.uint16), np.ones((3, 3), np.uint8))
    carried = warp(rimmed, field, cv2.INTER_NEAREST).ravel()
    near_bone = np.flatnonzero(carried)
    distances, seen_count = _distance_to(measured).ravel(), np.count_nonzero(measured)
    # As complex numbers, a turn is a product.
    guesses, rigid = (one.view(np.complex64).ravel() for one in (field, shifts))
    side = len(field)
    for label in 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA], kind="stable")[:_MAX_BONES]:
        width, height, area = stats[label, 2:].tolist()
        cells = near_bone[carried[near_bone] == label]
        if area < _MIN_BONE_CELLS or not guesses[cells].any():
            continue
        distance = distances[cells]
        # Sound does not enter bone: what it sees through is something else that is dense.
        seen = np.count_nonzero(distance == 0)
        if seen > min(_MAX_SEEN_BONE_SHARE * len(cells), _MAX_BONE_SHARE_OF_SEEN * seen_count):
            continue
        weight = 1 / (1 + distance - distance.min()) ** 2
        weight /= weight.sum()
        places = cells % side + 1j * (cells // side)
        centre, shift = weight @ places, weight @ guesses[cells]
        arms = places - centre
        turn = np.angle(weight @ (arms.conj() * (arms + guesses[cells] - shift)))
        # A rib goes with the tissue around it. Tissue slides over a vertebra before that moves.
        if width * height * cell_mm**2 > _HEAVY_BONE_MM2:
            slack = _HEAVY_BONE_SLACK_MM / cell_mm + _MAX_STRAIN_BESIDE_BONE * distance.min()
            follows = smoothstep(np.asarray(abs(shift) / slack - 1))
            shift, turn = follows * shift, follows * turn
        cos, sin = np.cos(turn), np.sin(turn)
        origin = centre + shift - centre * complex(cos, sin)
        cbct_from_now = np.array([[cos, -sin, origin.real], [sin, cos, origin.imag]])
        solid = (rimmed == label).view(np.uint8)
        cells = np.flatnonzero(regridded(solid, cbct_from_now, solid.shape, cv2.BORDER_REPLICATE))
        places = cells % side + 1j * (cells // side)
        rigid[cells], in_bone.flat[cells] = origin + places * complex(cos - 1, sin), True
    return shifts, in_bone


def _unfolded(field: Array, measured: Mask, in_bone: Mask) -> Array:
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
    raise Refusal(State.RIGID_ONLY, "the field folds; ease the press")
