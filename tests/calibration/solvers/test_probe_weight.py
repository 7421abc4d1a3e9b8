import numpy as np
import pytest

from livecbct.calibration.force import contact_force_n
from livecbct.calibration.geometry.rigid import rigid
from livecbct.calibration.links import ForceModel
from livecbct.calibration.solvers.probe_weight import fit_weight, pushed_direction
from livecbct.errors import InputError
from support.calibration_data import in_air, random_poses, wander


def worst_left_n(fit, reading_n):
    mounting = np.eye(4)
    mounting[:3, :3] = fit.sensor_from_probe
    model = ForceModel(
        press_axis=(0, 0, 1),
        bias_n=tuple(fit.bias_n),
        weight_n=tuple(fit.weight_n),
        sensor_from_probe=mounting,
    )
    anywhere = random_poses(np.random.default_rng(5), 300, turn_rad=3)
    return np.linalg.norm(contact_force_n(model, reading_n(anywhere), anywhere), axis=1).max()


@pytest.mark.parametrize("seed", range(5))
def test_under_a_tenth_of_a_newton_is_left_at_any_tilt(seed):
    random = np.random.default_rng(seed)
    poses = random_poses(random, 12).repeat(50, axis=0)
    forces_n, reading_n = in_air(random, poses)
    poses = poses @ random_poses(random, len(poses), np.radians(0.05), 0.1)
    fit = fit_weight(poses[:, :3, :3], forces_n)
    print(f"worst force left: {worst_left_n(fit, reading_n):.3f} N")
    assert worst_left_n(fit, reading_n) < 0.1 and fit.held_out_n.max() < 0.1


def test_slow_motion_with_a_tug_and_a_sensor_of_the_other_sign():
    poses = wander(np.arange(0, 30, 0.02))
    forces_n, reading_n = in_air(np.random.default_rng(0), poses)
    forces_n[300:330] += 2
    fit = fit_weight(poses[:, :3, :3], -forces_n)
    assert worst_left_n(fit, lambda poses: -reading_n(poses)) < 0.1


def test_too_few_or_too_like_tilts_are_refused():
    random = np.random.default_rng(0)
    spun = np.array([rigid((0, 0, turn), 0) for turn in np.linspace(0, 6, 40)])
    for poses, cause in ((random_poses(random, 5), "too few"), (spun, "too little rotation")):
        with pytest.raises(InputError, match=cause):
            fit_weight(poses[:, :3, :3], in_air(random, poses)[0])


def test_a_push_gives_the_direction_of_pressing():
    push_n = np.outer(np.sin(np.linspace(-1, 3, 200)).clip(0), (0, -3, 4))
    assert pushed_direction(push_n + 7) == pytest.approx((0, -0.6, 0.8))
    with pytest.raises(InputError, match="never passes"):
        pushed_direction(push_n / 10)
    with pytest.raises(InputError, match="changes direction"):
        pushed_direction(np.vstack((push_n, -push_n)))
