"""Pairing two pose streams of one rigid body whose clocks and rates differ."""

import numpy as np
from scipy.ndimage import median_filter
from scipy.signal import correlate, find_peaks

from ...arrays import Array
from ...errors import InputError
from .streams import Stream

_STEP_S = 0.02
_TURN_WINDOW_S = 0.2
_MAX_DURATION_S = 4 * 3600
_MIN_CORRELATION = 0.6
_CANDIDATES = 8


def clock_offsets_s(hand: Stream, eye: Stream) -> Array:
    """Likely values of the hand's stamp less the eye's, to a step or so.

    Both turn at one speed, whatever their frames. A path that repeats matches more than once.
    """
    (a, a_seen), (b, b_seen) = _turning(hand), _turning(eye)

    def summed(first: Array, second: Array) -> Array:
        return np.asarray(correlate(first, second, method="fft"))

    count = np.maximum(summed(a_seen, b_seen), 1)
    sum_a, sum_b = summed(a, b_seen), summed(a_seen, b)
    spread_a = summed(a * a, b_seen) - sum_a**2 / count
    spread_b = summed(a_seen, b * b) - sum_b**2 / count
    match = (summed(a, b) - sum_a * sum_b / count) / np.sqrt(np.maximum(spread_a * spread_b, 1e-12))
    match[count < min(a_seen.sum(), b_seen.sum()) / 2] = 0
    if match.max() < _MIN_CORRELATION:
        raise InputError(
            "the two streams do not show the same turning at any clock offset; "
            "record them together, and turn the probe at a changing speed"
        )
    peaks = find_peaks(np.pad(match, 1), height=0.8 * match.max(), distance=10)[0] - 1
    best = peaks[np.argsort(-match[peaks] - 0.05 * count[peaks] / count.max())[:_CANDIDATES]]
    return np.asarray(hand.times_s[0] - eye.times_s[0] + (best - len(b) + 1) * _STEP_S)


def _turning(poses: Stream) -> tuple[Array, Array]:
    if np.ptp(poses.times_s) > _MAX_DURATION_S:
        raise InputError("a pose stream spans more than the limit of four hours; check its times")
    times_s = np.arange(poses.times_s[0], poses.times_s[-1], _STEP_S)
    change = poses.at(times_s + _TURN_WINDOW_S)[:, :3, :3] - poses.at(times_s)[:, :3, :3]
    turn = np.linalg.norm(change, axis=(1, 2))
    seen = np.isfinite(turn)
    if not seen.any():
        raise InputError("a pose stream is too short, or too broken, to be paired by its motion")
    # A wrong pose looks like two fast turns.
    turn = median_filter(np.where(seen, turn, np.median(turn[seen])), 15)
    return np.minimum(turn, 2 * np.percentile(turn[seen], 70)) * seen, seen.astype(np.float64)
