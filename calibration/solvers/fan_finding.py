"""Finding the crop and the fan on a scanner's screen.

The ultrasound is the one large region that is lit above the screen's background. Text, rulers and
traces are thin, and an opening removes them.
"""

import cv2
import numpy as np

from ...arrays import Array, Mask
from ...errors import InputError
from ..geometry.fan import Crop, Fan, Sector

_LIT_GREY = 4
_MIN_AREA = 0.02  # of the screen
_MIN_SECTOR_DEG = 1.5
_ON_EDGE_PX = 2.0


def find_fan(screens: Array) -> Fan:
    """From a stack of grey or BGR screens. One is enough if tissue fills it."""
    lit = _ultrasound_region(screens)
    rows = np.flatnonzero(lit.any(axis=1))
    width = lit.shape[1]
    lefts, rights = lit[rows].argmax(axis=1), width - 1 - lit[rows, ::-1].argmax(axis=1)
    # Each side is measured as x growing outwards, so that one function serves both.
    left, right = _side(rows, -lefts, limit=0), _side(rows, rights, limit=width - 1)
    # A wide fan is cut by the sides of its window, which then look like a linear probe's.
    upper = [_shoulder(rows, outwards) for outwards in (-lefts, rights)]
    if upper[0] and upper[1] and abs(np.arctan(upper[0][0]) - np.arctan(upper[1][0])) < 0.03:
        left, right = upper[0], upper[1]
    slope = max(left, right, key=lambda side: side[2])[0]
    top, height = int(rows[0]), int(rows[-1] - rows[0] + 1)
    if slope < np.tan(np.radians(_MIN_SECTOR_DEG)):
        first, last = (int(np.percentile(x, q)) for x, q in ((lefts, 25), (rights, 75)))
        return Fan(
            crop=Crop(left_px=first, top_px=top, width_px=last - first + 1, height_px=height)
        )
    # A fan is symmetric: the clearer side gives the angle, and a side in shadow only a bound.
    out_left, out_right = (
        np.percentile(x - slope * rows, 97)
        if abs(own[0] - slope) > 0.03
        else _offset(own, slope, rows)
        for own, x in ((left, -lefts), (right, rights))
    )
    apex_x, apex_y = (out_right - out_left) / 2, -(out_right + out_left) / 2 / slope
    first, last = int(lefts.min()), int(rights.max())
    near_px, far_px = _radii(lit, apex_x, apex_y, np.arctan(slope))
    return Fan(
        crop=Crop(left_px=first, top_px=top, width_px=last - first + 1, height_px=height),
        sector=Sector(
            apex_x_px=round(apex_x - first, 1),
            apex_y_px=round(apex_y - top, 1),
            near_radius_px=round(near_px, 1),
            far_radius_px=round(far_px, 1),
            half_angle_deg=round(np.degrees(np.arctan(slope)), 2),
        ),
    )


def _ultrasound_region(screens: Array) -> Mask:
    painted = np.zeros(screens.shape[1:3], np.bool_)
    if screens.ndim == 4:
        _, saturation, value = cv2.split(cv2.cvtColor(screens[0], cv2.COLOR_BGR2HSV))
        painted = (saturation > 170) & (value > 30)
        screens = np.array([cv2.cvtColor(screen, cv2.COLOR_BGR2GRAY) for screen in screens])
    ordered = np.sort(screens, axis=0)
    bright = cv2.medianBlur(ordered[int(0.85 * len(ordered))], 3)
    # The commonest dark grey beside the upper half; a video that is all ultrasound has none.
    height, width = bright.shape
    margins = bright[: height // 2, np.r_[: width // 8, -width // 8 : 0]]
    counts = np.bincount(margins.ravel(), minlength=256)[:48]
    background = int(counts.argmax()) if counts.max() > 0.1 * margins.size else 0
    painted[: _banner_rows(bright, background)] = True
    lit = ((bright > background + _LIT_GREY) & ~painted).view(np.uint8)
    side = min(bright.shape) // 40 | 1
    lit = cv2.morphologyEx(lit, cv2.MORPH_OPEN, np.ones((side, side), np.uint8))
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(lit, connectivity=4)
    boxes = boxes[1:]
    boxes[boxes[:, 2] > 7 * boxes[:, 3], 4] = 0  # a strip is a banner, and holds the patient's name
    if not len(boxes) or boxes[:, 4].max() < _MIN_AREA * bright.size:
        raise InputError("no ultrasound is seen on the screen; image tissue, with the gain up")
    left, _, width, _, area = boxes[main := boxes[:, 4].argmax()]
    # Fluid can cut the image in two. Both parts then have the same sides, which a trace has not.
    in_line = np.abs(boxes[:, 0] - left) + np.abs(boxes[:, 2] - width) < 0.1 * width
    parts = np.append(False, in_line & (boxes[:, 4] > area / 20))
    parts[main + 1] = True
    return np.asarray(parts[labels.astype(np.intp)])


def _banner_rows(bright: Array, background: int) -> int:
    """The height of a panel of one flat grey along the top, which can touch the fan."""
    top = bright[: len(bright) // 5].astype(np.int16)
    greys = np.median(top, axis=1, keepdims=True)
    flat = (np.abs(top - greys) <= 1).mean(axis=1) > 0.5
    panel = flat & (greys[:, 0] > background + 2 * _LIT_GREY)
    ends = np.flatnonzero(panel & (np.cumsum(panel) > 0.4 * np.arange(1, len(top) + 1)))
    return int(ends[-1]) + 1 if len(ends) else 0


def _side(rows: Array, outwards: Array, limit: int) -> tuple[float, float, int]:
    """Slope, intercept and support of the straight line that most of one side lies on."""
    free = outwards < limit
    if free.sum() < 0.1 * len(rows):
        return 0.0, float(limit), 0
    y, x = rows[free], outwards[free]
    slopes = np.tan(np.radians(np.arange(0, 70, 0.25)))
    best = (0.0, 0.0, 0, -np.inf)
    for slope in slopes:
        offsets = np.sort(x - slope * y)
        within = np.searchsorted(offsets, offsets + _ON_EDGE_PX) - np.arange(len(offsets))
        beyond = len(offsets) - np.searchsorted(offsets, offsets + 3 * _ON_EDGE_PX)
        # The edge of a shadow is straight too, but has the image beyond it.
        at = int(np.argmax(within - beyond))
        if within[at] - beyond[at] > best[3]:
            best = (slope, offsets[at] + _ON_EDGE_PX / 2, int(within[at]), within[at] - beyond[at])
    on_edge = np.abs(x - best[0] * y - best[1]) <= _ON_EDGE_PX
    if on_edge.sum() < 3:
        return best[:3]
    slope, intercept = np.polyfit(y[on_edge], x[on_edge], 1)
    return float(slope), float(intercept), best[2]


def _shoulder(rows: Array, outwards: Array) -> tuple[float, float, int] | None:
    """The side above its widest row, if that part is long, slanted and straight."""
    count = int(np.argmax(outwards >= outwards.max() - _ON_EDGE_PX))
    if count < len(rows) / 12:
        return None
    side = _side(rows[:count], outwards[:count], limit=outwards.max())
    return side if side[0] > 0.2 and side[2] > 0.7 * count else None


def _offset(side: tuple[float, float, int], slope: float, rows: Array) -> float:
    return float(side[1] + (side[0] - slope) * np.percentile(rows, 25))


def _radii(lit: Mask, apex_x: float, apex_y: float, half_angle_rad: float) -> tuple[float, float]:
    rows, columns = np.nonzero(lit)
    radii_px = np.hypot(columns - apex_x, rows - apex_y)
    angles = np.arctan2(columns - apex_x, rows - apex_y) / half_angle_rad
    beams = np.clip((angles + 1) * 16, 0, 31).astype(int)
    spans = [(own.min(), own.max()) for beam in range(32) if len(own := radii_px[beams == beam])]
    nears, fars = np.transpose(spans)
    return float(np.percentile(nears, 10)), float(np.percentile(fars, 90))
