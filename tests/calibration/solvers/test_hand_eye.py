import zipfile

import cv2
import numpy as np
import pytest

from livecbct.calibration.geometry.rigid import rigid
from livecbct.calibration.inputs.columns import read_poses
from livecbct.calibration.solvers.hand_eye import Solution, fit_hand_eye
from livecbct.calibration.solvers.streams import Poses, nearest_rotation
from livecbct.errors import InputError
from support.calibration_data import random_poses, wander

WORLD_FROM_BASE, HAND_FROM_EYE = rigid((2, 1, -1), (900, 0, 40)), rigid((0, 3, 0.5), (10, 40, 120))
HANDS = random_poses(np.random.default_rng(0), 24)


def seen(hands, wrong_share=0.0):
    random = np.random.default_rng(1)
    eyes = WORLD_FROM_BASE @ hands @ HAND_FROM_EYE @ random_poses(random, len(hands), 1e-3, 0.1)
    wrong = random.random(len(hands)) < wrong_share
    eyes[wrong] = eyes[wrong] @ random_poses(random, len(hands), 0.5, 40)[wrong]
    return eyes


def assert_true(solution, tolerance_mm):
    truth = WORLD_FROM_BASE @ HANDS @ HAND_FROM_EYE
    errors_mm, errors_deg = solution.errors(HANDS, truth)
    assert errors_mm.max() < tolerance_mm and errors_deg.max() < 0.15


@pytest.mark.parametrize(("count", "wrong_share"), [(6, 0), (24, 0), (24, 0.25)])
def test_stations_with_outliers(count, wrong_share):
    fit = fit_hand_eye(Poses(None, HANDS[:count]), Poses(None, seen(HANDS[:count], wrong_share)))
    assert_true(fit.solution, 0.8)
    assert np.median(fit.held_out_mm) < 0.6


def test_streams_on_unrelated_clocks_with_outliers_and_a_gap():
    robot_s, tracker_s = np.arange(0, 30, 1 / 50), np.arange(3, 27, 1 / 21)
    eyes = seen(wander(tracker_s), 0.05)
    eyes[100:130] = np.nan
    fit = fit_hand_eye(Poses(robot_s + 1.7e9, wander(robot_s)), Poses(tracker_s + 12.345, eyes))
    assert fit.solution.clock_offset_s == pytest.approx(1.7e9 - 12.345, abs=0.001)
    assert_true(fit.solution, 0.2)


MIRROR, TO_METRES = np.diag([1, 1, -1, 1]), np.array([1, 1, 1, 1e-3])
ONE_AXIS = np.array(
    [rigid((0, 0, turn), (90 * turn, turn**2, 0)) for turn in np.linspace(0, 2, 20)]
)


@pytest.mark.parametrize(
    ("hands", "eyes", "cause"),
    [
        (HANDS[:5], seen(HANDS[:5]), "too few"),
        (HANDS, seen(HANDS[:20]), "24 and 20 poses"),
        (ONE_AXIS, seen(ONE_AXIS), "too little rotation"),
        (HANDS, seen(HANDS) * TO_METRES, "metres"),
        (HANDS, np.linalg.inv(seen(HANDS)), "inverted"),
        (HANDS, MIRROR @ seen(HANDS) @ MIRROR, "mirrored"),
        (HANDS, seen(HANDS)[::-1], "rotations disagree"),
    ],
)
def test_poor_data_is_refused(hands, eyes, cause):
    with pytest.raises(InputError, match=cause):
        fit_hand_eye(Poses(None, hands), Poses(None, eyes))


def classical_solutions(hands, eyes):
    """OpenCV's seven closed forms. The five that pair poses get every eighth, for time."""

    def parts(poses):
        return poses[:, :3, :3], poses[:, :3, 3:]

    def matrix(rotation, translation):
        return np.block([[rotation, translation], [np.eye(4)[3:]]])

    views = np.linalg.inv(eyes)
    for method in range(5):
        eye = matrix(*cv2.calibrateHandEye(*parts(hands[::8]), *parts(views[::8]), method=method))
        world = np.eye(4)
        world[:3, :3] = nearest_rotation((eyes @ np.linalg.inv(hands @ eye))[:, :3, :3].mean(0))
        world[:3, 3] = (eyes - world @ hands @ eye)[:, :3, 3].mean(axis=0)
        yield Solution(world, eye)
    for method in range(2):
        found = cv2.calibrateRobotWorldHandEye(
            *parts(views), *parts(np.linalg.inv(hands)), method=method
        )
        yield Solution(matrix(*found[:2]), np.linalg.inv(matrix(*found[2:])))


def test_the_real_robot_is_no_worse_than_any_closed_form(shared, tmp_path):
    with zipfile.ZipFile(shared / "data/ethz-hand-eye/robot_arm_w_color_camera_real.zip") as file:
        file.extractall(tmp_path)
    fit = fit_hand_eye(*(read_poses(path, "m") for path in sorted(tmp_path.rglob("*.csv"))))
    best_mm, best_deg = np.min(
        [
            np.mean(solution.errors(fit.hands[fit.apart], fit.eyes[fit.apart]), axis=1)
            for solution in classical_solutions(fit.hands[~fit.apart], fit.eyes[~fit.apart])
        ],
        axis=0,
    )
    print(f"ours: {fit.held_out_mm.mean():.3f} mm, {fit.held_out_deg.mean():.4f} degrees")
    print(f"best closed forms: {best_mm:.3f} mm, {best_deg:.4f} degrees")
    assert fit.held_out_mm.mean() <= best_mm < 8 and fit.held_out_deg.mean() <= best_deg < 0.5
