import numpy as np
import pytest

from livecbct.calibration.solvers.streams import Stream
from livecbct.calibration.solvers.temporal import force_lag, tracker_lag
from livecbct.calibration.solvers.video_signals import compression_px, line_depths_px
from livecbct.drivers.phantom import LINEAR, Moment, Phantom, abdomen
from livecbct.drivers.sequence import read_sequence
from livecbct.errors import InputError
from support.calibration_data import strokes, water_tank


@pytest.fixture(scope="module")
def tank():
    times_s, images, pose_times_s, poses = water_tank(0.0, np.random.default_rng(0))
    images[[5, 40, 41]] = 0
    return times_s, line_depths_px(images), pose_times_s, poses


def lag_of(times_s, depths_px, pose_times_s, poses):
    return tracker_lag(Stream(times_s, depths_px, "video"), Stream(pose_times_s, poses, "poses"))


@pytest.mark.parametrize("lag_s", [-0.7, -0.0648, 0.0, 0.013, 0.35])
def test_a_planted_lag_is_found_past_dropouts_and_outliers(tank, lag_s):
    times_s, depths_px, pose_times_s, poses = (values.copy() for values in tank)
    poses[200:230] = np.nan
    depths_px[::19] *= 2
    fit = lag_of(times_s, depths_px, pose_times_s + lag_s, poses)
    assert fit.lag_s == pytest.approx(lag_s, abs=0.002)
    assert fit.halves_apart_s < 0.004 and fit.held_out_residual < 0.05


def test_poor_recordings_are_refused(tank):
    times_s, depths_px, pose_times_s, poses = tank
    with pytest.raises(InputError, match="do not overlap"):
        lag_of(times_s, depths_px, pose_times_s + 3600, poses)
    with pytest.raises(InputError, match=r"match best -2\.5 s apart"):
        lag_of(times_s, depths_px, pose_times_s - 2.5, poses)
    with pytest.raises(InputError, match="metres"):
        lag_of(times_s, depths_px, pose_times_s, poses * (1, 1, 1, 1e-3))
    with pytest.raises(InputError, match="t_ms"):
        lag_of(times_s, depths_px, pose_times_s * 1000, poses)
    with pytest.raises(InputError, match="does not follow"):
        lag_of(times_s, np.sin(2.1 * times_s), pose_times_s, poses)
    with pytest.raises(InputError, match="two halves"):
        lag_of(times_s, depths_px, pose_times_s + 0.025 * (pose_times_s - 104), poses)
    regular = poses.copy()
    regular[:, 0, 3] = 300 * np.sin(2 * np.pi * (pose_times_s - 0.24))
    with pytest.raises(InputError, match="equally well"):
        lag_of(times_s, np.sin(2 * np.pi * times_s), pose_times_s, regular)


def test_a_planted_force_lag_on_the_mechanical_phantom():
    phantom, random = Phantom(abdomen(), LINEAR), np.random.default_rng(0)
    times_s, force_times_s = np.arange(0, 7, 1 / 20), np.arange(-1, 8, 1 / 100)
    truths = [phantom.at(Moment(press_mm=4 + 3 * strokes(time_s))) for time_s in times_s]
    images = np.array([phantom.fan.cut(phantom.screen(truth, random)) for truth in truths])
    presses_mm = np.linspace(1, 7, 13)
    law_n = [phantom.at(Moment(press_mm=press_mm)).force_n for press_mm in presses_mm]
    pressing_n = np.interp(4 + 3 * strokes(force_times_s), presses_mm, law_n)
    forces_n = np.outer(pressing_n, (0.1, 0, -1)) + random.normal(3, 0.05, (len(pressing_n), 3))
    video = Stream(times_s, compression_px(images), "video")
    fit = force_lag(video, Stream(force_times_s - 0.083, forces_n, "force"))
    print(f"planted -83 ms, found {1000 * fit.lag_s:.1f} ms")
    assert fit.lag_s == pytest.approx(-0.083, abs=0.005)
    with pytest.raises(InputError, match="force changes by only"):
        force_lag(video, Stream(force_times_s, forces_n / 100, "force"))


def test_parts_of_the_real_recording_agree_and_follow_a_shift(shared):
    video, tracker = (
        read_sequence(shared / f"data/plus-temporal/WaterTankBottomTranslation{name}Buffer.igs.mha")
        for name in ("Video", "Tracker")
    )
    depths_px, poses = line_depths_px(video.images), tracker.transform("ProbeToReference")
    for part, shift_s in ((np.s_[:100], 0.25), (np.s_[100:], -0.4), (np.s_[::2], 0.1)):
        fit = lag_of(video.times_s[part], depths_px[part], tracker.times_s + shift_s, poses)
        assert fit.lag_s - shift_s == pytest.approx(-0.0648, abs=0.008)
    for shift_s in (-1.7, 1.35, 3.05):
        with pytest.raises(InputError, match=rf"match best {shift_s - 0.0648:.1f} s apart"):
            lag_of(video.times_s, depths_px, tracker.times_s + shift_s, poses)
