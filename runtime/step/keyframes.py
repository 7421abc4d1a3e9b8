"""Pictures of the tissue as the CBCT shows it, and the choice among them by pose."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from .view import Placed

MAX_KEYFRAMES = 512
# A keyframe this far aside is as poor a choice as one a millimetre out of plane.
_SIDEWAYS_MM_PER_GAP_MM = 25
# Keeps pose noise from swapping neighbours.
_LOYALTY_MM = 0.15


@dataclass(frozen=True, eq=False)
class Keyframe:
    id: int
    placed: Placed
    offset_cells: Array | None = None
    """For a chained keyframe: from each cell to where the CBCT has that tissue."""


@dataclass(frozen=True)
class Choice:
    keyframe: Keyframe
    gap_mm: float
    """The largest distance from the present fan to the keyframe's plane."""
    distance_mm: float
    """The gap, plus a share of the way sideways."""


class Bank:
    def __init__(self) -> None:
        self._keyframes: list[Keyframe] = []
        self._planes = np.empty((0, 4))
        self._centres = np.empty((0, 4))
        self._in_use: Keyframe | None = None

    def __len__(self) -> int:
        return len(self._keyframes)

    def add(self, keyframe: Keyframe) -> None:
        self._keyframes.append(keyframe)
        self._planes = np.vstack([self._planes, keyframe.placed.view_from_lps[2]])
        self._centres = np.vstack([self._centres, keyframe.placed.outline_lps.mean(axis=1)])

    def apart_from(self, now: Placed, gap_mm: float) -> "Bank":
        """A bank of the operator's own keyframes in other planes."""
        bank = Bank()
        for keyframe, gap in zip(self._keyframes, self._gaps_mm(now), strict=True):
            if keyframe.offset_cells is None and gap > gap_mm:
                bank.add(keyframe)
        return bank

    def choose(self, now: Placed, max_gap_mm: float) -> Choice:
        """The nearest keyframe within the gap or, if there is none, the nearest of all."""
        gaps_mm = self._gaps_mm(now)
        across = now.lps_from_view[:, 0] / np.linalg.norm(now.lps_from_view[:, 0])
        aside_mm = np.abs((self._centres - now.outline_lps.mean(axis=1)) @ across)
        distances_mm = gaps_mm + aside_mm / _SIDEWAYS_MM_PER_GAP_MM
        loyal = np.array([keyframe is self._in_use for keyframe in self._keyframes])
        best = np.lexsort((distances_mm - _LOYALTY_MM * loyal, gaps_mm > max_gap_mm))[0]
        self._in_use = self._keyframes[best]
        return Choice(self._in_use, float(gaps_mm[best]), float(distances_mm[best]))

    def _gaps_mm(self, now: Placed) -> Array:
        return np.asarray(np.abs(self._planes @ now.outline_lps).max(axis=1))
