import json

import numpy as np
import pytest

from livecbct.calibration.chain import Calibration, load_calibration, save_calibration
from livecbct.calibration.force import pressing_force_n, tared
from livecbct.calibration.geometry.fan import Fan
from livecbct.calibration.geometry.rigid import rigid
from livecbct.calibration.known_point import check_known_point
from livecbct.calibration.links import ForceModel, HandEye, Preset, Registration
from livecbct.errors import InputError
from support.calibration_data import random_poses

LPS, WORLD, POSE, EYE, PROBE = random_poses(np.random.default_rng(0), 5)
PIXELS = PROBE @ np.diag([0.2, 0.2, 0.2, 1])
PRESET = Preset(screen_size_px=(64, 48), fan=Fan.whole(48, 64), probe_from_pixel=PIXELS)
FULL = Calibration(
    presets=(PRESET,),
    hand_eye=HandEye(world_from_base=WORLD, hand_from_eye=EYE, world="tracker", probe_frame="eye"),
    registration=Registration(lps_from_reference=LPS, method="landmarks", volume_id="abc"),
)


def test_the_chain_and_its_id_survive_the_file(tmp_path):
    save_calibration(FULL, tmp_path / "calibration.json")
    loaded = load_calibration(tmp_path / "calibration.json")
    assert loaded.id == FULL.id != Calibration().id
    np.testing.assert_allclose(loaded.lps_from_pixel(0, POSE), LPS @ WORLD @ POSE @ EYE @ PIXELS)


def test_gaps_name_what_is_missing():
    assert not FULL.gaps("abc")
    assert "another volume" in FULL.gaps("xyz")[0]
    assert [gap.split()[1] for gap in Calibration().gaps()] == ["probe", "patient"]
    in_cbct = FULL.hand_eye.model_copy(update={"world": "cbct", "probe_frame": "hand"})
    robot = Calibration(presets=(PRESET,), hand_eye=in_cbct)
    assert not robot.gaps("xyz")
    np.testing.assert_allclose(robot.lps_from_pixel(0, POSE), WORLD @ POSE @ PIXELS)


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (["version"], 2, "version 2.*upgrade"),
        (["format"], "other", "not a calibration file"),
        (["lag"], 0.1, "lag: Extra"),
        (["registration", "lps_from_reference"], (LPS * (-1, 1, 1, 1)).tolist(), "mirrored"),
        (["presets", 0, "probe_from_pixel"], (PIXELS * (1e-3, 1e-3, 1e-3, 1)).tolist(), "metres"),
        (["presets", 0, "probe_from_pixel"], PROBE.tolist(), "no pixel spacing"),
        (["presets", 0, "probe_from_pixel"], PIXELS.T.tolist(), "transposed"),
    ],
)
def test_an_edited_or_newer_file_is_refused(tmp_path, place, value, cause):
    owner = document = json.loads(FULL.model_dump_json())
    for key in place[:-1]:
        owner = owner[key]
    owner[place[-1]] = value
    (tmp_path / "calibration.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=cause):
        load_calibration(tmp_path / "calibration.json")


MODEL = ForceModel(press_axis=(0, 0, -1), bias_n=(1, 2, 3), weight_n=(0, 0, 4))
UPRIGHT, ON_ITS_SIDE = np.eye(4), rigid((np.pi / 2, 0, 0), 0)


def test_pressing_force_is_free_of_bias_and_weight():
    assert pressing_force_n(MODEL, (1, 2, 2, 9, 9, 9), UPRIGHT) == pytest.approx(5)
    assert pressing_force_n(MODEL, (1, 6, -2), ON_ITS_SIDE) == pytest.approx(5)
    with pytest.raises(InputError, match="without its pose"):
        pressing_force_n(MODEL, (1, 2, 3), None)


def test_a_tare_removes_drift_at_every_tilt_and_is_refused_in_contact():
    drifted_n = np.tile((1, 2, 6.4), (20, 1))
    model = tared(MODEL, drifted_n, UPRIGHT, image_shows_contact=False)
    assert pressing_force_n(model, (1, 6, 2.4), ON_ITS_SIDE) == pytest.approx(0)
    breathing_n = drifted_n + np.outer(np.linspace(0, 1, 20), (0, 0, 1))
    for forces_n, contact, cause in (
        (drifted_n, True, "in contact"),
        (drifted_n - (0, 0, 4), False, "4.6 N of contact"),
        (breathing_n, False, "hold the probe still"),
        (drifted_n[:2], False, "too few"),
    ):
        with pytest.raises(InputError, match=cause):
            tared(MODEL, forces_n, UPRIGHT, contact)


@pytest.mark.parametrize(
    ("known", "cause"),
    [((-40, 25, 90), "RAS"), ((0.04, -0.025, 0.09), "metres"), ((43, -25, 90), "register again")],
)
def test_the_known_point_check_names_a_likely_slip(known, cause):
    assert check_known_point((40, -25, 90), (41, -25, 90)).passed
    check = check_known_point((40, -25, 90), known)
    assert not check.passed and cause in check.reason
