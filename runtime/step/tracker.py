"""Measures the field from the present view to a keyframe, and says where it can be trusted.

Every frame is registered to the keyframe itself, so errors do not add up. The last field only
warps the keyframe beforehand, which leaves the network a small motion to find.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ...arrays import Array, Mask
from ...calibration.geometry.fields import (
    compose,
    jacobian_determinant,
    length,
    pixel_grid,
    round_trip_residual_px,
)
from ..registrar import Registrar
from .ahead import ahead
from .grids import CELL_PX, blurred, flat, moved, resized, smoothed, smoothstep
from .match import Match, Pair, match
from .press import PressModel
from .saved import Saved, packed
from .spline import continued
from .view import Placed

_MIN_WIDE_MATCH = 0.26
_MIN_BACKING_MATCH = 0.32
_MIN_NARROW_MATCH = 0.14
_SPILL = 0.4
_MAX_ROUND_TRIP_PX = 2.0
_AREA_CHANGE = (0.3, 3.0)
_MIN_ISLAND_SHARE = 0.015
# Two different chest walls can match over a sixth of the fan, so finding the tissue takes more.
# A track that has thinned slowly, as in a breathing patient, may go on with less.
_MIN_SHARE = 0.25
_MIN_THINNED_SHARE = 0.04
_GOOD_SHARE = 0.85
_SUDDEN_LOSS_SHARE = 0.15
_SETTLED_PX = 2.5
_MAX_PASSES = 3
_EDGE_SHARE = 0.125
_EDGE_CELLS = 2.0
_CARRIED_CELLS = 0.4
_SHALLOW_SHARE = 0.4
_SURE_MATCH = 0.5
_REVERSE_EVERY = 6
_RETRY_EVERY = 12
_RETRY_SHARE = 0.6


@dataclass(frozen=True, eq=False)
class Track:
    """On the present view's cells, in cells."""

    field_cells: Array
    """To the keyframe. Where not measured, it continues from where it is."""
    measured: Mask
    share: float
    """Of what both pictures show and the keyframe has texture in, how much passes the checks."""
    failure: str
    """The check that most of the fan failed, if one did."""


class Planes:
    """The part of the field that the probe's own motion explains."""

    def __init__(self, key: Placed, now: Placed) -> None:
        self.key, self.now = key, now
        self.now_from_key = flat(np.linalg.solve(now.lps_from_cell, key.lps_from_cell))
        self._grid = pixel_grid(*now.view.cells)

    def tissue_cells(self, field_cells: Array) -> Array:
        """The tissue's own displacement in the present plane: the design's d."""
        return np.asarray(moved(self.now_from_key, self._grid + field_cells) - self._grid)

    def field_cells(self, tissue_cells: Array) -> Array:
        key_from_now = np.linalg.inv(self.now_from_key)
        return np.asarray(moved(key_from_now, self._grid + tissue_cells) - self._grid)

    @cached_property
    def travel_cells(self) -> float:
        """How far the middle of the probe's face has advanced since the keyframe."""
        face = np.array([(self._grid.shape[1] - 1) / 2, -0.5, 1])
        return float((face - self.now_from_key @ face)[1])

    def squeezed(self, advance_cells: float, kept_at_depth: float = 0) -> Array:
        """The tissue's displacement under an even squeeze."""
        tissue_cells = np.zeros_like(self._grid)
        shares = np.linspace(1, kept_at_depth, len(tissue_cells))
        tissue_cells[..., 1] = -advance_cells * shares[:, None]
        return tissue_cells

    def pressed(self, kept_at_depth: float) -> Array:
        """The field if the skin went with the probe, and the deepest tissue by this share."""
        return self.field_cells(self.squeezed(self.travel_cells, kept_at_depth))

    def pressed_on(self, tissue_cells: Array, travel_cells: float) -> Array:
        """An earlier displacement, plus a uniform squeeze by the probe's advance since then."""
        return self.field_cells(tissue_cells + self.squeezed(self.travel_cells - travel_cells))


class Tracker:
    def __init__(self, uscorunet: Registrar, press: PressModel, lost: bool) -> None:
        self._uscorunet, self._press = uscorunet, press
        self._tissue_cells: Array | None = None
        self._consistent: Mask | None = None
        self._share, self._usual_share = 0.0 if lost else 1.0, 1.0
        self._travel_cells = 0.0
        self._frames = 0

    @property
    def has_time_to_spare(self) -> bool:
        """True midway between two reverse checks, so that no frame runs three networks."""
        return bool(self._share) and self._frames % _REVERSE_EVERY == _REVERSE_EVERY // 2

    def save(self) -> dict[str, Array]:
        return packed(
            "tracker",
            tissue_cells=self._tissue_cells,
            consistent=self._consistent,
            shares=(self._share, self._usual_share),
            travel_cells=self._travel_cells,
            frames=self._frames,
        )

    def load(self, saved: Saved) -> None:
        self._tissue_cells = saved.get("tracker.tissue_cells")
        self._consistent = saved.get("tracker.consistent")
        self._share, self._usual_share = saved["tracker.shares"].tolist()
        self._travel_cells = saved["tracker.travel_cells"].item()
        self._frames = saved["tracker.frames"].item()

    def track(self, planes: Planes) -> Track:
        track, consistent = self._search(planes) if self._share else self._recover(planes)
        self._consistent, self._frames = consistent, self._frames + 1
        self._share = 0.0 if track.failure else track.share
        towards, rate = (1.0, 0.005) if track.failure else (track.share, 0.3)
        self._usual_share += rate * (towards - self._usual_share)
        if not track.failure:
            self._tissue_cells = planes.tissue_cells(track.field_cells)
            self._travel_cells = planes.travel_cells
        return track

    def _search(self, planes: Planes) -> tuple[Track, Mask]:
        """Go on from the last field. Start afresh too if that loses much, and now and then."""
        first, *others = self._guesses(planes)
        due = self._frames % _REVERSE_EVERY == 0
        best = self._refine(planes, first(), None if due else self._consistent, _MAX_PASSES)
        if not self._has_lost(best[0]):
            turn, phase = divmod(self._frames + 1, _RETRY_EVERY)
            if phase or not others or best[0].share > _RETRY_SHARE:
                return best
            return _better(best, self._refine(planes, others[turn % len(others)](), None, 1))
        for guess in others:
            best = _better(best, self._refine(planes, guess(), None, _MAX_PASSES))
            if not self._has_lost(best[0]):
                break
        return best

    def _recover(self, planes: Planes) -> tuple[Track, Mask]:
        """One try a frame, so that a lost track does not slow the stream."""
        guesses = self._guesses(planes)
        return self._refine(planes, guesses[self._frames % len(guesses)](), None, 1)

    def _has_lost(self, track: Track) -> bool:
        return bool(track.failure) or track.share < min(
            _GOOD_SHARE, self._share - _SUDDEN_LOSS_SHARE
        )

    def _guesses(self, planes: Planes) -> list[Callable[[], Array]]:
        """Starting fields, likeliest first."""
        guesses: list[Callable[[], Array]] = []
        if (last_cells := self._tissue_cells) is not None:
            guesses.append(lambda: planes.pressed_on(last_cells, self._travel_cells))
        if self._press.applies(planes.key, planes.now):
            guesses.append(lambda: self._by_force(planes))
        guesses.append(lambda: planes.pressed(kept_at_depth=0))
        if abs(planes.travel_cells) > 2:
            guesses.append(lambda: planes.field_cells(np.zeros_like(planes.pressed(0))))
        return guesses

    def _by_force(self, planes: Planes) -> Array:
        slid_cells = planes.pressed(kept_at_depth=1)
        press = self._press.register(planes.key, planes.now, slid_cells)
        return compose(slid_cells, blurred(press.pressed_cells, 1.5))

    def _refine(
        self, planes: Planes, guess_cells: Array, consistent: Mask | None, passes: int
    ) -> tuple[Track, Mask]:
        key, now = planes.key.view, planes.now.view
        for remaining in reversed(range(passes)):
            guess_cells = smoothed(guess_cells, 1.0)
            pair = Pair.warped(key, now, guess_cells)
            if consistent is None:
                back = ahead(self._register, pair.now, pair.key, now.cells)
            rest_cells = self._register(pair.key, pair.now, now.cells)
            field_cells = compose(guess_cells, rest_cells)
            scores = match(Pair.warped(key, now, field_cells), now.shadow_cells)
            matched = _matched(scores)
            large = matched & (length(rest_cells) > _SETTLED_PX / CELL_PX)
            thinned = matched.sum() < (self._share - _SUDDEN_LOSS_SHARE) * scores.textured.sum()
            if not remaining or not (thinned or large.sum() > 0.2 * matched.sum()):
                break
            guess_cells = _continued(planes, field_cells, matched, scores)
        if consistent is None:
            residual_cells = blurred(round_trip_residual_px(rest_cells, back.result()), 1.0)
            consistent = residual_cells < _MAX_ROUND_TRIP_PX / CELL_PX
        min_share = np.clip(self._usual_share / 2, _MIN_THINNED_SHARE, _MIN_SHARE)
        return judge(planes, field_cells, scores, consistent, min_share), consistent

    def _register(self, moving: Array, target: Array, cells: tuple[int, int]) -> Array:
        field_px = self._uscorunet.register(moving, target).field_px
        # A NaN would spread through every later blur. As zero, it fails the match.
        return np.nan_to_num(resized(field_px, cells) / CELL_PX, copy=False, posinf=0, neginf=0)


def _better(one: tuple[Track, Mask], other: tuple[Track, Mask]) -> tuple[Track, Mask]:
    return other if other[0].measured.sum() > 1.05 * one[0].measured.sum() else one


def _matched(scores: Match) -> Mask:
    # A strong match spills over the edge of a shadow, so beside one the bar is higher.
    best_near = cv2.dilate(scores.narrow, np.ones((5, 5), np.uint8))
    near = (scores.narrow > np.maximum(_MIN_NARROW_MATCH, _SPILL * best_near)).astype(np.uint8)
    near = cv2.morphologyEx(near, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    return scores.seen & (scores.wide > _MIN_WIDE_MATCH) & (near > 0)


def judge(
    planes: Planes,
    field_cells: Array,
    scores: Match,
    consistent: Mask,
    min_share: float = _MIN_SHARE,
) -> Track:
    """A cell is measured if it matches, agrees with the reverse field and does not fold."""
    matched = _matched(scores)
    area_change = jacobian_determinant(field_cells)
    folded = (area_change < _AREA_CHANGE[0]) | (area_change > _AREA_CHANGE[1])
    unfolded = cv2.dilate(folded.astype(np.uint8), np.ones((3, 3), np.uint8)) == 0
    measured = matched & consistent & unfolded
    measured = _without_islands(measured & ~_clutter(planes, field_cells, measured))
    total = max(int((scores.textured | measured).sum()), int(0.1 * measured.size))
    share = float(measured.sum() / total)
    # A weak match keeps the track, but may be of layers that have slipped by one.
    backed = measured & (cv2.dilate(scores.wide, np.ones((9, 9), np.uint8)) > _MIN_BACKING_MATCH)
    failure = ""
    if share < min_share or not backed.any():
        failure = "the picture does not match the keyframe"
        if matched.sum() >= 2 * _MIN_SHARE * total:
            folds = (matched & ~unfolded).sum() > (matched & ~consistent).sum()
            failure = "the field folds" if folds else "the field differs forward and backward"
    return Track(_continued(planes, field_cells, measured, scores), backed, share, failure)


def _clutter(planes: Planes, field_cells: Array, measured: Mask) -> Mask:
    """Deep echoes that go with a moving probe, while most do not: its own reverberation."""
    carried = measured & (length(field_cells) < _CARRIED_CELLS)
    carried &= length(planes.tissue_cells(field_cells)) > 2 * _CARRIED_CELLS
    deep = slice(round(_SHALLOW_SHARE * len(carried)), None)
    clutter = np.zeros_like(carried)
    if 2 * np.count_nonzero(carried[deep]) < np.count_nonzero(measured[deep]):
        clutter[deep] = carried[deep]
    return clutter


def _without_islands(mask: Mask) -> Mask:
    """A small patch can match by chance."""
    opened = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    labels = cv2.connectedComponents(opened, connectivity=4)[1]
    large = np.bincount(labels.ravel()) >= _MIN_ISLAND_SHARE * mask.size
    large[0] = False
    return np.asarray(large[labels.astype(np.intp)])


def _continued(planes: Planes, field_cells: Array, trusted: Mask, scores: Match) -> Array:
    """Replace the field, where it is not trusted, by what the rest of it implies."""
    if not trusted.any():
        return field_cells
    # The edge of a shadow goes with the probe, and drags the field beside it along.
    unmatched = blurred((scores.seen & ~trusted).astype(np.float32), _EDGE_CELLS)
    clear = 1 - smoothstep(unmatched / _EDGE_SHARE)
    weight = trusted * (0.02 + 0.98 * clear * smoothstep(scores.narrow / _SURE_MATCH))
    return planes.field_cells(
        continued(planes.tissue_cells(field_cells), weight, planes.now.aspect)
    )
