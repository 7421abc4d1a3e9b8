"""The pictures agree with the truth, and are as hard as the rig's page says."""

import cv2
import numpy as np
import pytest

from livecbct.calibration import Volume, read_volume
from livecbct.calibration.geometry import fields
from livecbct.calibration.geometry.rigid import rotation_vector_rad
from livecbct.drivers.phantom import (
    CONVEX,
    LINEAR,
    SCENARIOS,
    Fault,
    Moment,
    Phantom,
    from_ct,
    instruments,
    play,
)
from livecbct.drivers.phantom.bodies import LESION_CENTRE_MM
from livecbct.drivers.phantom.real_ct import hu_at
from livecbct.drivers.phantom.tissues import Tissue
from livecbct.errors import InputError
from support.speckle import speckle_correlation, true_flow_px


def ultrasound(phantom, moment, seed=0):
    return phantom.fan.cut(phantom.screen(phantom.at(moment), np.random.default_rng(seed)))


@pytest.mark.parametrize("probe", [CONVEX, LINEAR])
def test_the_deepest_press_halves_the_correlation_of_speckle(phantom, probe):
    phantom = Phantom(phantom.anatomy, probe)
    assert 0.42 < speckle_correlation(phantom, Moment(15), Tissue.LIVER) <= 0.5
    assert speckle_correlation(phantom, Moment(1), Tissue.LIVER) > 0.9


def test_speckle_is_lost_two_millimetres_out_of_plane(phantom):
    near, far = (speckle_correlation(phantom, Moment(z_mm=z), Tissue.LIVER) for z in (0.5, 2))
    assert near > 0.8 and far < 0.2


def test_poor_images_match_worse(phantom):
    poor = Phantom(phantom.anatomy, poor=True)
    good, bad = (speckle_correlation(p, Moment(8), Tissue.LIVER) for p in (phantom, poor))
    assert bad < good - 0.15


def test_an_independent_flow_finds_the_true_motion(phantom):
    moment = Moment(3, x_mm=2, breath_mm=2)
    true_px, _ = true_flow_px(phantom, phantom.at(Moment()), phantom.at(moment))
    dis = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    found_px = dis.calc(ultrasound(phantom, moment), ultrasound(phantom, Moment(), 1), None)
    liver = np.s_[120:260, 220:380]
    assert np.median(fields.length(true_px)[liver]) > 3
    assert np.median(fields.length(found_px - true_px)[liver]) < 0.4


def test_the_lesion_lies_at_one_place_in_the_cbct_and_the_ultrasound(phantom):
    offsets_mm = np.array([(0, 0, 0), (0, -11, 0), (0, 11, 0)])
    places_mm = phantom.anatomy.origin_lps_mm + LESION_CENTRE_MM + offsets_mm
    lesion_hu, *liver_hu = hu_at(phantom.volume, places_mm)
    assert lesion_hu < 70 < min(liver_hu)
    pixels = np.c_[places_mm, np.ones(3)] @ np.linalg.inv(phantom.at(Moment()).lps_from_pixel).T
    smooth = cv2.blur(ultrasound(phantom, Moment()), (21, 21))
    lesion, *liver = (int(smooth[round(row), round(column)]) for column, row, *_ in pixels)
    assert lesion < min(liver) - 15


def test_a_rib_casts_its_shadow_along_the_beam(phantom):
    linear = Phantom(phantom.anatomy, LINEAR)
    darkest = [
        cv2.blur(ultrasound(linear, Moment(2, x_mm=x_mm)), (41, 61))[160].argmin()
        for x_mm in (28, 38)
    ]
    shift_mm = (darkest[0] - darkest[1]) * linear.probe_from_pixel[0, 0]
    assert shift_mm == pytest.approx(10, abs=4)


def test_poses_and_forces_carry_their_noise(phantom):
    truth, rng = phantom.at(Moment(5)), np.random.default_rng(0)
    probe_from_lps = np.linalg.inv(truth.lps_from_probe)
    errors = [probe_from_lps @ instruments.measured_lps_from_probe(truth, rng) for _ in range(900)]
    assert np.std([error[:3, 3] for error in errors], axis=0) == pytest.approx([0.1] * 3, rel=0.1)
    turns_deg = np.degrees([rotation_vector_rad(error) for error in errors])
    assert turns_deg.std(axis=0) == pytest.approx([0.05] * 3, rel=0.1)
    forces_n = [instruments.measured_force_n(truth, rng) for _ in range(900)]
    assert np.std(forces_n) == pytest.approx(0.05, rel=0.1)


def test_a_frozen_scanner_repeats_its_picture_under_fresh_noise(phantom):
    scanner = instruments.Scanner(phantom, np.random.default_rng(0))
    live = scanner.capture(phantom.at(Moment(2)), None)
    frozen = scanner.capture(phantom.at(Moment(9)), Fault.FREEZE)
    assert 0 < cv2.absdiff(live, frozen).max() < 4


def test_a_change_of_depth_shows_on_the_ruler(phantom):
    truth, rng = phantom.at(Moment()), np.random.default_rng(0)
    rulers = [phantom.ruler.cut(phantom.screen(truth, rng, depth_scale=s)) for s in (1, 1.2)]
    assert [np.array_equal(ruler, phantom.ruler.picture) for ruler in rulers] == [True, False]


def test_a_scenario_plays_alike_twice_with_its_actions(phantom):
    first, again = (list(play(phantom, SCENARIOS["pose-cable"], rate_hz=2)) for _ in range(2))
    assert all(np.array_equal(a.screen, b.screen) for a, b in zip(first, again, strict=True))
    assert [(shot.time_s, shot.action) for shot in first if shot.action] == [(0.5, "keyframe")]
    assert [shot.time_s for shot in first if shot.lps_from_pixel is None] == [2, 2.5, 3]


def test_a_real_ct_is_pressed_on_its_skin(shared):
    volume = read_volume(shared / "data/totalseg-ct/example_ct.nii.gz")
    phantom = Phantom(from_ct(volume))
    tip_mm = phantom.at(Moment()).lps_from_probe[:3, 3]
    above_hu, below_hu = hu_at(volume, tip_mm + np.array([(0, -6, 0), (0, 8, 0)]))
    assert phantom.volume is volume and above_hu < -800 and below_hu > -200
    assert speckle_correlation(phantom, Moment(2), Tissue.FAT) > 0.8


@pytest.mark.parametrize("hu", [-1000, 40])
def test_a_ct_without_skin_is_refused(hu):
    with pytest.raises(InputError, match="no skin"):
        from_ct(Volume(np.full((20, 20, 20), hu, np.int16), np.eye(4)))
