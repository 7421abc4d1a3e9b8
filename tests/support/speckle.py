"""How alike the phantom's speckle stays between two moments, once the true motion is undone."""

import cv2
import numpy as np

from livecbct.calibration.geometry import fields
from livecbct.drivers.phantom import Moment


def true_flow_px(phantom, key, now):
    """now(p) = key(p + flow(p)), for a keyframe of the body at rest."""
    grid = fields.pixel_grid(*phantom.fan.shape)
    now_mm = cv2.transform(grid, now.lps_from_pixel[:3, (0, 1, 3)])
    rest_mm = now_mm + now.field_mm(now_mm)
    return cv2.transform(rest_mm, np.linalg.inv(key.lps_from_pixel)[:2]) - grid, rest_mm


def speckle_correlation(phantom, moment, tissue):
    """Over one tissue, away from its edges, and with all that is coarser than 2 mm taken out."""
    rng = np.random.default_rng(0)
    key, now = phantom.at(Moment()), phantom.at(moment)
    flow_px, rest_mm = true_flow_px(phantom, key, now)
    before, after = (phantom.fan.cut(phantom.screen(t, rng)).astype("f4") for t in (key, now))
    labels = phantom.anatomy.tissue_at(*np.moveaxis(rest_mm - phantom.anatomy.origin_lps_mm, -1, 0))
    seen = fields.warp(phantom.fan.mask.astype("u1"), flow_px, border=cv2.BORDER_CONSTANT)
    region = seen * phantom.fan.mask * (labels == tissue) * (cv2.blur(after, (15, 15)) > 40)
    inner = cv2.erode(region, np.ones((15, 15), "u1")) > 0
    fine = [
        (image - cv2.GaussianBlur(image, (0, 0), 8))[inner]
        for image in (fields.warp(before, flow_px), after)
    ]
    return np.corrcoef(*fine)[0, 1]
