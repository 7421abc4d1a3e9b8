import numpy as np
import pytest
from pydantic import TypeAdapter, ValidationError

from livecbct.calibration.geometry.rigid import rigid
from livecbct.drivers.pose import PoseSettings, pose_source
from livecbct.drivers.samples import Missing
from livecbct.errors import InputError
from support.devices import MS


def source_of(**table):
    return pose_source(TypeAdapter(PoseSettings).validate_python(table))


def at_x(x_mm):
    return rigid((0, 0, 0), (x_mm, 0, 0))


def test_a_fixed_pose_is_always_there_and_must_be_rigid():
    source = source_of(kind="fixed", reference_from_probe_mm=at_x(3).tolist())
    assert source.status().live
    assert source.at(123).reference_from_probe[0, 3] == 3
    with pytest.raises(ValidationError, match="mirrored"):
        source_of(kind="fixed", reference_from_probe_mm=np.diag([1, 1, -1, 1]).tolist())


@pytest.mark.parametrize("stamp", [lambda t: 0, lambda t: t + 3_600_000 * MS])
def test_pushed_poses_pair_with_frames_whatever_the_senders_clock(stamp):
    source = source_of(kind="grpc")
    for t in range(0, 200, 20):
        source.push(at_x(t), stamp(t * MS), t * MS)
    assert source.at(105 * MS).reference_from_probe[0, 3] == pytest.approx(105)


def test_a_gap_and_a_nan_leave_holes_and_clean_frames_after_them():
    source = source_of(kind="grpc")
    for t in (0, 20, 920, 940):
        source.push(at_x(t), 0, t * MS)
    with pytest.raises(InputError, match="not finite"):
        source.push(at_x(np.nan), 0, 960 * MS)
    for t in (980, 1000):
        source.push(at_x(t), 0, t * MS)
    holes = [
        t for t in (10, 30, 500, 910, 930, 950, 970, 990) if type(source.at(t * MS)) is Missing
    ]
    assert holes == [30, 500, 910, 950, 970]


def test_a_pushed_patient_marker_is_required_and_cancels_motion_of_the_table():
    source = source_of(kind="grpc", reference="marker")
    source.push(at_x(30), 0, 0)
    assert "no marker arrives" in source.status(0).reason
    source.push(at_x(10), 0, MS, tool="marker")
    assert source.at(MS).reference_from_probe[0, 3] == 20
    with pytest.raises(InputError, match="neither the probe"):
        source.push(at_x(10), tool="stylus")


def test_a_lost_tool_and_a_late_clock_are_named():
    source = source_of(kind="grpc")
    source.push(None, 1, 0)
    assert "not tracked" in source.status(0).reason
    source.push(at_x(1), 10 * MS, 900 * MS)
    assert "sender's clock" in source.status(900 * MS).reason
