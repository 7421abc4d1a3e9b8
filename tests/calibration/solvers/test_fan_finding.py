from itertools import islice

import cv2
import numpy as np
import pytest

from livecbct.calibration.geometry.fan import Crop, Fan, Sector
from livecbct.calibration.solvers.fan_finding import find_fan
from livecbct.drivers.video.file import read_video
from livecbct.errors import InputError

CROP = Crop(left_px=90, top_px=60, width_px=460, height_px=380)


def sector(apex_y_px, near_radius_px, half_angle_deg):
    return Sector(
        apex_x_px=229.5,
        apex_y_px=apex_y_px,
        near_radius_px=near_radius_px,
        far_radius_px=379 - apex_y_px,
        half_angle_deg=half_angle_deg,
    )


def on_screen(fan):
    mask = np.zeros((480, 640), bool)
    fan.crop.cut(mask)[:] = fan.mask
    return mask


@pytest.mark.parametrize("count", [1, 8])
@pytest.mark.parametrize(
    "shape", [None, sector(-120, 140, 27), sector(0, 0, 45), sector(-20, 45, 60)]
)
def test_linear_convex_and_phased_fans_among_text_and_a_banner(shape, count):
    true = on_screen(Fan(crop=CROP, sector=shape))
    screens = np.where(true, np.random.default_rng(0).integers(25, 160, (count, 480, 640)), 16)
    screens = screens.astype(np.uint8)
    for screen in screens:
        screen[:45] = 70
        cv2.circle(screen, (300, 250), 60, 16, -1)
        cv2.putText(screen, "DOE, JANE  1961-02-03", (60, 30), 0, 0.8, 255, 2)
        for row in range(80, 440, 20):
            cv2.putText(screen, "Gn 64", (570, row), 0, 0.5, 255, 1)
        screen[100:300, 20:40] = np.linspace(255, 16, 200)[:, None]
    found = on_screen(find_fan(screens))
    assert (found & true).sum() / (found | true).sum() > 0.97 and not found[:55].any()


def test_a_screen_with_no_ultrasound_is_refused():
    screen = cv2.putText(np.zeros((480, 640), np.uint8), "NO SIGNAL", (200, 240), 0, 1.5, 255, 3)
    with pytest.raises(InputError, match="no ultrasound"):
        find_fan(screen[None])


# Left, top, right and bottom as shares of the screen, and the half angle; model-labelled.
REAL = {
    "flowave-ge-screens/DemoBMode.mov": (0.04, 0.10, 0.78, 0.81, 0),
    "flowave-ge-screens/DemoMuscleContraction_NoTAMean.mov": (0.28, 0.09, 0.535, 0.535, 0),
    "itkpocus-screens/clarius-ocular-short.mp4": (0.207, 0.09, 0.793, 0.91, 0),
    "itkpocus-screens/butterfly-ocular-phantom.mp4": (0.10, 0.187, 0.89, 0.825, 2),
    "itkpocus-screens/sonosite-anon-eye1-video.mp4": (0.403, 0.06, 0.753, 0.89, 0),
    "snappysonic-convex/glove2.mp4": (0.005, 0.06, 0.995, 0.945, 38),
}


@pytest.mark.parametrize("name", REAL)
def test_real_screens(shared, name):
    screens = np.array([image for _, image in islice(read_video(shared / "data" / name), 0, 48, 6)])
    fan, (height, width) = find_fan(screens), screens.shape[1:3]
    left, top, across, down = dict(fan.crop).values()
    box = np.array([left, top, left + across, top + down]) / (width, height, width, height)
    assert box == pytest.approx(REAL[name][:4], abs=0.03)
    assert (fan.sector.half_angle_deg if fan.sector else 0) == pytest.approx(REAL[name][4], abs=1)
