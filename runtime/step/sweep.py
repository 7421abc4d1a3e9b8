"""Chains a new keyframe to the bank. It keeps the motion measured in it, breathing included."""

import cv2
import numpy as np

from ...arrays import Array
from .grids import filled
from .keyframes import Bank, Choice, Keyframe
from .tracker import Track
from .view import Placed

_STEP_MM = 0.5
_MIN_SHARE = 0.6
# Tissue that has moved less than this where it is seen is taken to be as still where it is not.
_STILL_MM = 1.0


def should_chain(bank: Bank, choice: Choice, track: Track, now: Placed, reach_mm: float) -> bool:
    """Vessels that cross the plane at a slant seem to move in it, so a chain's error grows."""
    if choice.distance_mm < _STEP_MM or track.share < _MIN_SHARE:
        return False
    return bank.gap_mm(choice.keyframe.root_id, now) <= reach_mm


def chained(new_id: int, to: Keyframe, track: Track, now: Placed, tissue_cells: Array) -> Keyframe:
    # Shadows go with the probe and drag their edges along, so those count for little.
    measured, square = track.measured.astype(np.uint8), np.ones((5, 5), np.uint8)
    offset_cells = filled(tissue_cells, 0.99 * cv2.erode(measured, square) + 1e-3 * measured)
    still = now.high_mm(offset_cells, track.measured) < _STILL_MM
    known = None if still else cv2.dilate(measured, square) > 0
    return Keyframe(new_id, to.root_id, now, offset_cells, known)
