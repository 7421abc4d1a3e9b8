"""Ultrasound simulated from a CT at any pose, by a model that is not LC2's linear one.

Echo strength is not monotonic in HU, interfaces echo only as far as they face the beam, bone and
gas cast shadows, and the image is speckled and log-compressed.
"""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from scipy import ndimage

from livecbct.calibration import Volume, read_volume
from livecbct.calibration.geometry.fan import Crop, Fan, Sector
from livecbct.calibration.geometry.rigid import rigid, transform_points
from livecbct.calibration.lc2 import Lc2Frame, refine
from livecbct.calibration.lc2.mosaic import frames_of

PIXEL_MM, RADIUS_MM, DEPTH_MM, HALF_ANGLE_DEG = 0.4, 50, 120, 30
LINES, SAMPLES = 160, 360
FAN = Fan(
    crop=Crop(width_px=427, height_px=320),
    sector=Sector(
        apex_x_px=213,
        apex_y_px=20 - (RADIUS_MM / PIXEL_MM),
        near_radius_px=RADIUS_MM / PIXEL_MM,
        far_radius_px=(RADIUS_MM + DEPTH_MM) / PIXEL_MM,
        half_angle_deg=HALF_ANGLE_DEG,
    ),
)
PROBE_FROM_PIXEL = rigid((0, 0, 0), (-213 * PIXEL_MM, -20 * PIXEL_MM, 0)) @ np.diag(
    [PIXEL_MM, PIXEL_MM, PIXEL_MM, 1]
)
# Gas, fat, fat's edge, fluid, muscle, organ, enhanced organ, enhanced blood, bone.
_HU = (-500, -130, -60, 5, 35, 80, 130, 200, 400)
_BACKSCATTER = (2.0, 0.9, 1.3, 0.25, 0.4, 0.7, 0.55, 0.12, 1.5)
_IMPEDANCE = (0.2, 1.34, 1.4, 1.5, 1.68, 1.66, 1.64, 1.62, 5.0)
_LOSS_DB_MM = (6.0, 0.3, 0.3, 0.15, 0.45, 0.35, 0.35, 0.2, 4.0)


def simulate(volume, lps_from_probe, random):
    step_mm = DEPTH_MM / (SAMPLES - 1)
    angles = np.radians(np.linspace(-HALF_ANGLE_DEG, HALF_ANGLE_DEG, LINES))
    radii = RADIUS_MM + step_mm * np.arange(SAMPLES)[:, None]
    x, y = radii * np.sin(angles), radii * np.cos(angles) - RADIUS_MM
    index = transform_points(volume.index_from_lps @ lps_from_probe, np.dstack((x, y, 0 * x)))
    hu = ndimage.map_coordinates(volume.hu, index.T[::-1], np.float32, 1, mode="nearest").T
    hu = np.where(np.maximum.accumulate(hu > -150, axis=0), hu, 5)  # gel fills the air gap

    def white():
        return random.normal(size=hu.shape) + 1j * random.normal(size=hu.shape)

    facing = np.abs(np.gradient(np.log(np.interp(hu, _HU, _IMPEDANCE)), step_mm, axis=0))
    loss_db = np.cumsum(np.interp(hu, _HU, _LOSS_DB_MM) - 0.3, axis=0) * step_mm
    echo = (np.interp(hu, _HU, _BACKSCATTER) * white() + 8 * facing) * 10 ** (-loss_db / 20)
    envelope = np.abs(ndimage.gaussian_filter(echo + 0.06 * white(), (0.8, 1.0)))
    grey = np.clip((20 * np.log10(envelope + 1e-6) + 38) / 50, 0, 1) ** 1.3 * 255
    rows, columns = np.indices(FAN.shape)
    across, down = columns - FAN.sector.apex_x_px, rows - FAN.sector.apex_y_px
    line = (np.degrees(np.arctan2(across, down)) / HALF_ANGLE_DEG + 1) / 2 * (LINES - 1)
    sample = (np.hypot(across, down) * PIXEL_MM - RADIUS_MM) / step_mm
    image = cv2.remap(grey, np.float32(line), np.float32(sample), cv2.INTER_LINEAR)
    return Lc2Frame(np.uint8(image) * FAN.mask, FAN.mask, lps_from_probe @ PROBE_FROM_PIXEL)


def on_skin(volume, around_deg=0.0, height_mm=0.0):
    """A probe on the skin, aimed at the middle of the body; at zero degrees, from the front."""
    lps_from_probe = rigid(
        (0, 0, np.radians(around_deg)), np.add(volume.centre_lps_mm, (0, 0, height_mm))
    )
    ray = transform_points(lps_from_probe, np.outer(np.arange(-250, 0, 0.5), (0, 1, 0)))
    index = transform_points(volume.index_from_lps, ray)
    hu = ndimage.map_coordinates(volume.hu, index.T[::-1], np.float32, 1, cval=-1000)
    lps_from_probe[:3, 3] = ray[np.argmax(hu > -200)]
    return lps_from_probe


def sweep(volume, lps_from_probe, random, count=15):
    """The probe slides 30 mm across its plane while it tilts through 24 degrees."""
    shares = np.linspace(-1, 1, count) if count > 1 else [0.0]
    moves = [rigid((np.radians(12 * share), 0, 0), (0, 0, 15 * share)) for share in shares]
    return [simulate(volume, lps_from_probe @ move, random) for move in moves]


def fan_points(frames):
    """A sample of the imaged points, at which errors are measured."""
    pixels = [np.argwhere(frame.mask)[::53, ::-1] for frame in frames]
    return np.vstack(
        [
            transform_points(frame.lps_from_pixel, np.pad(inside, ((0, 0), (0, 1))))
            for frame, inside in zip(frames, pixels, strict=True)
        ]
    )


def misplace(frames, shift_mm, rotation_deg, random):
    """The frames, moved by just this much in random directions, and that motion."""
    centre = fan_points(frames).mean(axis=0)
    axis, direction = (v / np.linalg.norm(v) for v in random.normal(size=(2, 3)))
    error = rigid(np.radians(rotation_deg) * axis, centre + shift_mm * direction)
    error = error @ rigid((0, 0, 0), -centre)
    return [replace(f, lps_from_pixel=error @ f.lps_from_pixel) for f in frames], error


def trial(volume, frames, off, random, landmarks=None):
    """Refine from `off` mm and degrees away. Returns the mean error in mm, and the result."""
    in_ultrasound, in_volume = landmarks or [fan_points(frames)] * 2
    misplaced, error = misplace(frames, off, off, random)
    result = refine(volume, misplaced)
    found = transform_points(result.corrected_from_lps @ error, in_ultrasound)
    return np.linalg.norm(found - in_volume, axis=1).mean(), result


def resect_case(data):
    """The real MR, the slices of its ultrasound, and the landmarks in each."""
    folder = data / "resect-case24-us-mr"
    lines = (folder / "Case24-MRI-beforeUS.tag").read_text().splitlines()
    ras = np.array([line.split()[:6] for line in lines if '""' in line], float).reshape(-1, 2, 3)
    lps = ras * (-1, -1, 1)
    frames = frames_of(read_volume(folder / "fixed_images/Case24.nii.gz"))
    return read_volume(folder / "moving_images/Case24.nii.gz"), frames, (lps[:, 1], lps[:, 0])


@cache
def blobs():
    """A CT of lumps of fat, muscle and enhanced blood, around the origin."""
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(60, 90, 100)), 3)
    hu = np.interp(noise / noise.std(), (-0.8, -0.6, 0.9, 1.1), (-100, 40, 70, 200))
    return Volume(hu.astype(np.int16), rigid((0, 0, 0), (-99, -89, -59)) @ np.diag([2, 2, 2, 1]))


def lc2_by_loop(ultrasound, mask, intensity, gradient, radius):
    """LC2 as its papers state it."""
    scores, spreads = [], []
    for row, column in np.argwhere(mask):
        box = np.s_[
            max(row - radius, 0) : row + radius + 1, max(column - radius, 0) : column + radius + 1
        ]
        seen, m, g = (
            np.float64(image[box][mask[box]]) for image in (ultrasound, intensity, gradient)
        )
        if len(seen) >= (2 * radius + 1) ** 2 / 2 and seen.var() > 1e-3:
            design = np.column_stack((m, g, np.ones(len(seen))))
            residual = seen - design @ np.linalg.lstsq(design, seen, rcond=1e-6)[0]
            scores.append(1 - residual.var() / seen.var())
            spreads.append(seen.std())
    return np.average(scores, weights=spreads)
