"""One number a frame that follows the probe's motion, for temporal calibration."""

from itertools import pairwise

import cv2
import numpy as np

from ...arrays import Array

_BANDS = 40
_MIN_ECHO_GREY = 6
_FLOW_SIDE_PX = 192


def _still_background(images: Array) -> Array:
    """What stays lit throughout: text, rulers and the probe's ring-down."""
    sample = np.sort(images[:: 1 + len(images) // 20], axis=0)
    return np.asarray(sample[len(sample) // 8])


def line_depths_px(images: Array) -> Array:
    """The row of the tank's floor under the middle of the probe; NaN where no line is seen."""
    background = _still_background(images)
    lines = np.array([_line(cv2.subtract(image, background)) for image in images])
    found = np.isfinite(lines[:, 0])
    if not found.any():
        return lines[:, 0]
    slopes, intercepts, middles = lines.T
    return np.asarray(intercepts + slopes * np.median(middles[found]))


def _line(image: Array) -> tuple[float, float, float]:
    """Slope, intercept and middle, over bands of columns, of the line through most bright peaks."""
    height = len(image)
    bands = cv2.resize(image.astype(np.float32), (_BANDS, height), interpolation=cv2.INTER_AREA)
    bands = cv2.GaussianBlur(bands, (1, 0), 0, sigmaY=height / 250)
    peaks, rows = bands.max(axis=0), bands.argmax(axis=0).clip(1, height - 2)
    lit = np.flatnonzero(peaks > np.maximum(_MIN_ECHO_GREY, 1.5 * np.median(bands, axis=0)))
    if len(lit) < 5:
        return np.nan, np.nan, np.nan
    above, peak, below = (bands[rows[lit] + step, lit] for step in (-1, 0, 1))
    depths = rows[lit] + (below - above) / np.maximum(4 * peak - 2 * (above + below), 1e-3)
    first, second = np.triu_indices(len(lit), 2)
    slopes = (depths[second] - depths[first]) / (lit[second] - lit[first])
    off = depths - depths[first, None] - slopes[:, None] * (lit - lit[first, None])
    agree = np.abs(off) < height / 100
    best = agree[np.argmax(agree @ peak)]
    if best.sum() < 5 or peak[best].sum() < peak.sum() / 2:
        return np.nan, np.nan, np.nan
    slope, intercept = np.polyfit(lit[best], depths[best], 1)
    return slope, intercept, float(lit[best].mean())


def compression_px(images: Array) -> Array:
    """How far the tissue has moved towards the probe since the first frame."""
    moving = np.ptp(images[:: 1 + len(images) // 20], axis=0) > 20
    left, top, width, height = cv2.boundingRect(moving.view(np.uint8))
    if min(width, height) < 32:
        return np.zeros(len(images))

    def view(image: Array) -> Array:
        box = image[top : top + height, left : left + width]
        return cv2.resize(box, (_FLOW_SIDE_PX, _FLOW_SIDE_PX), interpolation=cv2.INTER_AREA)

    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    flow.setFinestScale(1)
    tissue, small = view(moving.view(np.uint8)) > 0, [view(image) for image in images]

    def sinking(first: Array, second: Array) -> float:
        return float(flow.calc(first, second, None)[tissue, 1].mean())  # type: ignore[call-overload,unused-ignore]

    # Both ways, or the estimator's bias would pass for a few milliseconds of lag.
    steps = [(sinking(new, old) - sinking(old, new)) / 2 for old, new in pairwise(small)]
    return np.asarray(np.cumsum([0.0, *steps]) * height / _FLOW_SIDE_PX)
