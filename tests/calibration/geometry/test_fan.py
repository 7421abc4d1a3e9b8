import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from livecbct.calibration.geometry.fan import Crop, Fan, Ruler, Sector
from livecbct.errors import InputError

CROP = Crop(left_px=30, top_px=10, width_px=200, height_px=160)


def sector(**changes):
    values = {"apex_x_px": 99.5, "apex_y_px": -30, "near_radius_px": 50, "far_radius_px": 180}
    return Sector(**values | {"half_angle_deg": 30} | changes)


@given(st.floats(10, 33), st.floats(35, 90))
def test_a_sector_has_the_area_of_its_ring(half_angle_deg, near_px):
    fan = Fan(crop=CROP, sector=sector(half_angle_deg=half_angle_deg, near_radius_px=near_px))
    area = np.radians(half_angle_deg) * (180**2 - near_px**2)
    assert fan.mask.sum() == pytest.approx(area, rel=0.02)


def test_cutting_keeps_nothing_outside_the_fan_and_no_view_of_the_screen():
    screen = np.full((200, 300, 3), 90, np.uint8)
    for fan in (Fan(crop=CROP), Fan(crop=CROP, sector=sector())):
        for source in (screen, screen[..., 0]):
            cut = fan.cut(source)
            assert np.array_equal(cut, 90 * fan.mask)
            assert not np.shares_memory(cut, screen)


def test_a_crop_past_the_screen_is_refused():
    with pytest.raises(InputError, match="220x100, but the crop reaches to 230x170"):
        Fan(crop=CROP).cut(np.zeros((100, 220), np.uint8))


def test_a_sector_that_shows_nothing_is_refused():
    with pytest.raises(ValidationError, match="outside the crop"):
        Fan(crop=CROP, sector=sector(apex_x_px=900))
    with pytest.raises(ValidationError, match="greater than near"):
        sector(far_radius_px=40)


def test_a_ruler_keeps_its_picture_through_json():
    screen = np.random.default_rng(0).integers(0, 255, (200, 300), np.uint8)
    ruler = Ruler.model_validate_json(Ruler.seen_on(screen, CROP).model_dump_json())
    assert np.array_equal(ruler.picture, CROP.cut(screen))
    with pytest.raises(ValidationError, match="not a PNG"):
        Ruler(area=CROP, picture_png="AAAA")
