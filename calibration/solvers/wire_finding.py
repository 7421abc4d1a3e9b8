"""Finding an N-wire phantom's wires in a frame from their geometry alone, at any pixel size."""

import itertools

import cv2
import numpy as np

from ...arrays import Array

_MAX_DOTS = 24
_MAX_TRIPLES = 50
_MAX_LABELLINGS = 12
_MIN_DOT_GREY = 4
_MAX_TILT_DEG = 70
_MAX_OFF_LINE = 0.035  # of an N's width
_MAX_OFF_LAYOUT = 0.05
_USUAL_STRETCH = 1.35
_MAX_STRETCH = 2.5  # video that was resized to other proportions


def find_dots(image: Array) -> tuple[Array, Array]:
    """The (x, y) and the strength of small bright echoes, strongest first."""
    sigma = max(image.shape[0] / 240, 1.0)
    side = 2 * round(9 * sigma) + 1
    smooth = cv2.GaussianBlur(image, (0, 0), 1.5 * sigma, sigmaY=sigma)
    # What survives an opening by a bar is haze or a long echo, such as the tank's floor.
    bars = (np.ones((1, 3 * side), np.uint8), np.ones((side, 1), np.uint8))
    wide, tall = (cv2.morphologyEx(smooth, cv2.MORPH_TOPHAT, bar) for bar in bars)
    dots = cv2.min(wide, tall)
    crests = dots >= cv2.dilate(dots, np.ones((side // 2 | 1, side // 2 | 1), np.uint8))
    crests &= dots > max(_MIN_DOT_GREY, dots.max() // 30)
    # A saturated echo has a flat top, which counts once.
    tops = cv2.connectedComponentsWithStats(crests.view(np.uint8))[3][1:]
    columns, rows = np.round(tops).astype(int).T
    strengths = np.maximum(dots[rows, columns], 1).astype(np.float64)
    centres: list[Array] = []
    kept = []
    for index in np.argsort(-strengths)[: 2 * _MAX_DOTS]:
        centre = _centre(image, rows[index], columns[index], side, sigma)
        if all(np.linalg.norm(centre - other) > 0.4 * side for other in centres):
            centres.append(centre)
            kept.append(strengths[index])
    return np.array(centres[:_MAX_DOTS]).reshape(-1, 2), np.array(kept[:_MAX_DOTS])


def _centre(image: Array, row: int, column: int, side: int, sigma: float) -> Array:
    """The centroid of one echo's core. An opening takes off its thin, uneven side lobes."""
    top, left = max(row - side // 2, 0), max(column - side, 0)
    window = image[top : row + side // 2 + 1, left : column + side + 1].astype(np.float32)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(1.2 * sigma) + 1,) * 2)
    # A little of the echo itself is kept, for wires thinner than the disc.
    core: Array = cv2.morphologyEx(window, cv2.MORPH_OPEN, disc) + window / 50
    core = cv2.GaussianBlur(core, (0, 0), 0.6 * sigma)
    at = (row - top, column - left)
    core -= 0.25 * core[at] + 0.75 * np.median(core)
    if core[at] <= 0:
        return np.array([column, row], np.float64)
    labels = cv2.connectedComponents((core > 0).view(np.uint8))[1]
    moments = cv2.moments(core * (labels == labels[at]))
    return np.asarray(np.array([moments["m10"], moments["m01"]]) / moments["m00"] + (left, top))


def cross_section_mm(wires_mm: Array) -> Array:
    """Where the two straight wires of each N cross a plane square to them: (N, 2, 2)."""
    along = wires_mm[0, 0, 1] - wires_mm[0, 0, 0]
    plane = np.linalg.svd(along[None])[2][1:]
    return np.asarray(wires_mm[:, ::2].mean(axis=2) @ plane.T)


def match_wires(dots_px: Array, strengths: Array, section_mm: Array) -> Array:
    """The ways in which dots fit the phantom, best first, as [labelling, N, wire, xy].

    Symmetry and repeated echoes give several, which only the probe's poses can tell apart.
    """
    triples = _collinear_triples(dots_px)
    count = len(section_mm)
    if len(triples) < count:
        return np.empty((0, count, 3, 2))
    # Of triples with the same ends, the first is taken: the one with the best middle dot.
    flaws = _off_line(dots_px[triples]) / _MAX_OFF_LINE - np.log(strengths[triples]).sum(axis=1)
    triples = triples[np.argsort(flaws)[:_MAX_TRIPLES]]
    triples = np.vstack((triples, triples[:, ::-1]))
    if count == 1:
        choices, misfit = np.arange(len(triples))[:, None], np.zeros(len(triples))
    else:
        choices, misfit = _layouts(dots_px[triples[:, ::2]], section_mm)
    used = np.sort(triples[choices].reshape(len(choices), 3 * count), axis=1)
    valid = np.flatnonzero((np.diff(used, axis=1) > 0).all(axis=1))
    if not len(valid):
        return np.empty((0, count, 3, 2))
    off_line = _off_line(dots_px[triples])[choices[valid]].mean(axis=1) / _MAX_OFF_LINE
    merit = np.log(strengths[used[valid]]).mean(axis=1) - 0.5 * (misfit[valid] + off_line)
    return np.asarray(dots_px[triples[choices[valid[np.argsort(-merit)[:_MAX_LABELLINGS]]]]])


def _off_line(triples_px: Array) -> Array:
    (ax, ay), (bx, by) = (triples_px[:, 1:] - triples_px[:, :1]).transpose(1, 2, 0)
    return np.asarray(np.abs(ax * by - ay * bx) / (bx * bx + by * by))


def _collinear_triples(dots_px: Array) -> Array:
    """Indices of three dots in a row, from left to right."""
    triples = np.array(list(itertools.combinations(np.argsort(dots_px[:, 0]), 3)), int)
    triples = triples.reshape(-1, 3)
    across, down = (dots_px[triples[:, 2]] - dots_px[triples[:, 0]]).T
    level = np.abs(down) < across * np.tan(np.radians(_MAX_TILT_DEG))
    return np.asarray(triples[level & (_off_line(dots_px[triples]) < _MAX_OFF_LINE)])


def _layouts(ends_px: Array, section_mm: Array) -> tuple[Array, Array]:
    """Each plausible choice of a triple for every N, with its misfit, which is usually under 2.

    Any plane cuts parallel wires in an affine image of their cross-section. The two Ns that lie
    farthest apart fix that map, which then predicts the others.
    """
    centres_mm = section_mm.mean(axis=1)
    apart_mm = np.linalg.norm(centres_mm[:, None] - centres_mm, axis=2)
    anchors = np.array(np.unravel_index(apart_mm.argmax(), apart_mm.shape))
    design = np.dstack((section_mm, np.ones((len(section_mm), 2, 1))))
    pairs = np.argwhere(~np.eye(len(ends_px), dtype=bool))
    maps = np.linalg.pinv(design[anchors].reshape(4, 3)) @ ends_px[pairs].reshape(-1, 4, 2)
    large, small = np.linalg.svd(maps[:, :2], compute_uv=False).T
    upright = large < _MAX_STRETCH * small
    maps, large, small = maps[upright], large[upright], small[upright]
    predicted_px = design[None] @ maps[:, None]
    off_px = np.linalg.norm(predicted_px[:, :, None] - ends_px, axis=-1).max(axis=-1)
    width_mm = np.linalg.norm(section_mm[:, 0] - section_mm[:, 1], axis=1).mean()
    off = off_px.min(axis=2).max(axis=1) / (small * width_mm * _MAX_OFF_LAYOUT)
    misfit = off + (large / small - 1) / (_USUAL_STRETCH - 1)
    return off_px.argmin(axis=2)[off < 1], misfit[off < 1]
