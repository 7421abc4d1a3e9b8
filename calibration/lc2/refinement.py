"""The bounded rigid refinement: many starts at a coarse scale, and the best followed down."""

from collections.abc import Sequence

import numpy as np

from ...errors import InputError
from ..geometry.rigid import transform_points
from ..volumes.volume import Volume
from .features import Features, gradient_of, region_around, soft_tissue_window
from .mosaic import area_mm2, lay_out, pixel_mm, shrink, spread_out, without_shadows
from .search import Level, Motions, Peak
from .trust import halves_apart_mm, why_outside, why_untrusted
from .types import Lc2Frame, Lc2Result, Lc2Settings

_MAX_FRAMES = 16
_FINEST_PIXELS = 90_000
_FINEST_STEP_MM = 0.5
# Each stage: pixel size over the finest, patch radius, peaks carried in, evaluations for each.
_STAGES = ((4, 3, 24, 18), (2, 3, 6, 14), (1, 3, 2, 16))
_SCOUTS = 300


def refine(
    volume: Volume, frames: Sequence[Lc2Frame], settings: Lc2Settings | None = None
) -> Lc2Result:
    """Register one frame or a sweep. Time and memory do not grow with the number of frames."""
    settings = settings or Lc2Settings()
    frames = [frame for frame in frames if frame.mask.any()]
    if not frames:
        raise InputError("LC2 needs at least one frame of ultrasound")
    frames = [without_shadows(frame) for frame in spread_out(frames, _MAX_FRAMES)]
    finest_mm = max(
        np.sqrt(sum(map(area_mm2, frames)) / _FINEST_PIXELS),
        max(pixel_mm(frame).max() for frame in frames),
        _FINEST_STEP_MM,
    )
    mosaics = [
        lay_out([shrink(frame, finest_mm * scale) for frame in frames], gap=radius)
        for scale, radius, _, _ in _STAGES
    ]
    points_lps = mosaics[0].points_lps
    if len(points_lps) < 100:
        return _unmoved("the ultrasound is too small to register; sweep a wider region")
    motions = Motions(points_lps, settings)
    arm_mm = np.linalg.norm(points_lps - motions.centre_lps, axis=1).max()
    margin_mm = settings.max_shift_mm + 0.5 * arm_mm * np.radians(settings.max_rotation_deg)
    region = soft_tissue_window(region_around(volume, points_lps, margin_mm, finest_mm), volume)
    gradient = gradient_of(region)
    levels = []
    for mosaic, (scale, radius, _, _) in zip(mosaics, _STAGES, strict=True):
        step_mm = finest_mm * scale
        features = Features(region, gradient, step_mm)
        levels.append(Level(mosaic, features, motions, step_mm, radius))
    if any(level.similarity.is_blank for level in levels):
        return _unmoved("the ultrasound is blank; check the contact and the gain")

    still = np.zeros(6)
    scouts = [Peak(motion, levels[0].score(motion)) for motion in motions.scattered(_SCOUTS)]
    peaks = [Peak(still, np.inf), *scouts]
    rivals: list[Peak] = []
    for level, (_, _, count, evaluations) in zip(levels, _STAGES, strict=True):
        starts = _distinct(peaks, level.step_mm)[:count]
        peaks = [level.climb(start.motion, evaluations) for start in starts]
        rivals += peaks if level is not levels[0] else []
    finest, best = levels[-1], max(peaks, key=lambda peak: peak.score)
    corrected_from_lps = motions.matrix(best.motion)
    apart_mm = halves_apart_mm(finest, best)
    reason = why_outside(volume, transform_points(corrected_from_lps, points_lps))
    turn, shift = motions.share_of_bounds(best.motion)
    return Lc2Result(
        corrected_from_lps,
        reason or why_untrusted(finest, best, rivals, apart_mm),
        similarity_before=finest.score(still),
        similarity_after=best.score,
        shift_mm=float(shift * settings.max_shift_mm),
        rotation_deg=float(turn * settings.max_rotation_deg),
        held_out_mm=apart_mm,
    )


def _unmoved(reason: str) -> Lc2Result:
    return Lc2Result(np.eye(4), reason, 0.0, 0.0, 0.0, 0.0, 0.0)


def _distinct(peaks: list[Peak], apart_mm: float) -> list[Peak]:
    """Best first, less those that lie near a better one."""
    kept: list[Peak] = []
    for peak in sorted(peaks, key=lambda peak: -peak.score):
        others = np.array([other.motion for other in kept]).reshape(-1, 6)
        if (np.linalg.norm(others - peak.motion, axis=1) > apart_mm).all():
            kept.append(peak)
    return kept
