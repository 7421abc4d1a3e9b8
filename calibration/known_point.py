"""The check before a case: a point that is known in the CBCT must be found where it is."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

TOLERANCE_MM = 2.0


@dataclass(frozen=True)
class KnownPointCheck:
    error_mm: float
    tolerance_mm: float
    passed: bool
    reason: str
    """The likely cause of a failure."""


def check_known_point(
    found_lps_mm: ArrayLike, known_lps_mm: ArrayLike, tolerance_mm: float = TOLERANCE_MM
) -> KnownPointCheck:
    """`found_lps_mm` is where the calibrated chain puts the pixel or the stylus tip."""
    found, known = np.asarray(found_lps_mm), np.asarray(known_lps_mm)
    error_mm = float(np.linalg.norm(found - known))
    if error_mm <= tolerance_mm:
        return KnownPointCheck(error_mm, tolerance_mm, True, "")
    slips = {
        "the point is in RAS; negate its x and y": (-1, -1, 1),
        "the point is in metres; give mm": (1000, 1000, 1000),
        "the x axis is mirrored": (-1, 1, 1),
        "the y axis is mirrored": (1, -1, 1),
        "the z axis is mirrored": (1, 1, -1),
    }
    cause = "check the probe, its depth and its holder, then register again"
    for slip, scale in slips.items():
        if np.linalg.norm(found - known * scale) <= tolerance_mm:
            cause = f"it would pass if {slip}"
            break
    reason = f"the known point is {error_mm:.1f} mm off, past {tolerance_mm:g} mm: {cause}"
    return KnownPointCheck(error_mm, tolerance_mm, False, reason)
