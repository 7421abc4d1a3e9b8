"""Pairs of real frames, with a teacher's flows and confidence maps where they are wanted."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ....arrays import Array
from ....errors import InputError
from .clips import Clip, clip_weights
from .confidence import confidence_map
from .noise import SIZE, Rng, log_uniform, resized
from .simulator import random_view, seen_through
from .teacher import Teacher, teach

_CELLS = 32
_LONGEST_GAP = 24
# A teacher costs more than a training step, so taught pairs are kept and met again.
_POOL = 4000
# PADReg's authors train on pairs that differ by more than this.
LEAST_FORCE_CHANGE_N = 2.0


@dataclass(frozen=True)
class TaughtPair:
    """Each member holds the two frames in order. Flow `i` pulls the other frame onto frame `i`."""

    images: Array
    flows_px: Array
    confidences: Array


class TaughtPairs:
    def __init__(self, clips: Sequence[Clip], teacher: Teacher, seed: int) -> None:
        self._clips = [clip for clip in clips if clip.is_motion and len(clip.frames) > 2]
        self._weights = clip_weights(self._clips)
        self._teacher, self._seed = teacher, seed
        self._pair = lru_cache(_POOL)(self._make)

    def __bool__(self) -> bool:
        return bool(self._clips)

    def _make(self, index: int) -> TaughtPair:
        rng = np.random.default_rng((self._seed, index))
        frames = self._clips[rng.choice(len(self._clips), p=self._weights)].frames
        gap = min(round(log_uniform(rng, 2, _LONGEST_GAP)), len(frames) - 1)
        start = rng.integers(len(frames) - gap)
        view = random_view(rng, frames[0])
        first, middle, last = (seen_through(view, frames[start + at]) for at in (0, gap // 2, gap))
        flows_px = (
            teach(self._teacher, last, middle, first),
            teach(self._teacher, first, middle, last),
        )
        return TaughtPair(
            np.stack((first, last)),
            np.stack([resized(flow_px, _CELLS) for flow_px in flows_px]),
            np.stack([confidence_map(frame, _CELLS) for frame in (first, last)]),
        )

    def draw(self, rng: Rng) -> TaughtPair:
        pair = self._pair(int(rng.integers(_POOL)))
        shades = (pair.images / max(float(pair.images.max()), 60)) ** log_uniform(rng, 0.7, 1.3)
        images = (shades * rng.uniform(130, 255)).astype(np.uint8)
        if rng.random() < 0.5:
            return TaughtPair(images, pair.flows_px, pair.confidences)
        flows_px = pair.flows_px[:, :, ::-1] * np.array((-1, 1), np.float32)
        return TaughtPair(images[..., ::-1], flows_px, pair.confidences[..., ::-1])


@dataclass(frozen=True)
class PressedPair:
    moving: Array
    target: Array
    forces_n: tuple[float, float]


class PressedPairs:
    """Frames of one clip under clearly different, measured forces."""

    def __init__(self, clips: Sequence[Clip]) -> None:
        forced = [(clip.frames, clip.forces_n) for clip in clips if clip.forces_n is not None]
        self._clips = [(frames, n) for frames, n in forced if np.ptp(n) > LEAST_FORCE_CHANGE_N]
        if forced and not self._clips:
            raise InputError(f"no clip's force varies by more than {LEAST_FORCE_CHANGE_N:g} N")

    def __bool__(self) -> bool:
        return bool(self._clips)

    def draw(self, rng: Rng) -> PressedPair:
        frames, forces_n = self._clips[rng.integers(len(self._clips))]
        furthest_n = np.maximum(forces_n - forces_n.min(), forces_n.max() - forces_n)
        first = rng.choice(np.flatnonzero(furthest_n > LEAST_FORCE_CHANGE_N))
        last = rng.choice(np.flatnonzero(np.abs(forces_n - forces_n[first]) > LEAST_FORCE_CHANGE_N))
        moving, target = (resized(frames[index], SIZE) for index in (first, last))
        return PressedPair(moving, target, (float(forces_n[first]), float(forces_n[last])))
