"""Pairs from a user's clips: frames some way apart, or single frames under a known field."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path

import numpy as np

from ...errors import InputError
from ..training.data.clips import Clip, read_clips
from .known_warps import FAMILIES, warped_pair
from .pairs import Pair, shows_tissue

_MAX_GROUPS = 12


def clip_pairs(
    paths: Sequence[Path], count: int, gap: int, known_warps: bool, seed: int
) -> Iterator[Pair]:
    """Up to `count` pairs, shared equally between the clips and spread evenly through each."""
    clips = [clip for path in paths for clip in read_clips(path)]
    rng = np.random.default_rng(seed)
    if known_warps:
        for (clip, index), family in zip(_spread(clips, count, 0), cycle(FAMILIES)):
            yield warped_pair(clip.frames[index], family, rng)
        return
    moving = [clip for clip in clips if clip.is_motion and len(clip.frames) > gap]
    if not moving:
        raise InputError(f"no clip has motion over {gap} frames; lower --gap or use --known-warps")
    for clip, index in _spread(moving, count, gap):
        # Named by number, since a file's name may hold a patient's.
        group = f"clip {1 + next(n for n, each in enumerate(clips) if each is clip)}"
        yield _real_pair(group if len(moving) <= _MAX_GROUPS else "clips", clip, index, index + gap)


def _spread(clips: Sequence[Clip], count: int, gap: int) -> Iterator[tuple[Clip, int]]:
    shares = np.bincount(np.arange(count) * len(clips) // count, minlength=len(clips))
    for clip, share in zip(clips, shares, strict=True):
        starts = len(clip.frames) - gap
        for index in np.unique((np.arange(share) + 0.5) * starts // max(share, 1)):
            yield clip, int(index)


def _real_pair(group: str, clip: Clip, first: int, second: int) -> Pair:
    forces_n = labels = None
    if clip.forces_n is not None and np.isfinite(clip.forces_n[[first, second]]).all():
        forces_n = max(float(clip.forces_n[first]), 0), max(float(clip.forces_n[second]), 0)
    if clip.masks is not None:
        labels = clip.masks[first], clip.masks[second]
    moving, target = clip.frames[first], clip.frames[second]
    return Pair(group, moving, target, shows_tissue(target), forces_n, labels=labels)
