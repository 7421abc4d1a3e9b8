import threading

import numpy as np
import pytest

from livecbct.calibration.geometry.rigid import rigid
from livecbct.drivers.buffers import SampleBuffer
from livecbct.drivers.samples import ForceSample, Missing, PoseSample
from support.devices import MS


def forces(*times_ms, fault_at=None):
    buffer = SampleBuffer(capacity=8)
    buffer.extend(
        ForceSample(t * MS, (0, 0, t, 0, 0, 0), "saturated" * (t == fault_at)) for t in times_ms
    )
    return buffer


def test_force_is_interpolated_to_the_frames_time():
    assert forces(0, 10, 20).at(13 * MS, 40 * MS).wrench[2] == pytest.approx(13)


def test_pose_is_interpolated_along_the_rotation():
    buffer = SampleBuffer()
    buffer.extend([PoseSample(0, np.eye(4)), PoseSample(40 * MS, rigid((0, 0, 2), (8, 0, 0)))])
    found = buffer.at(10 * MS, 40 * MS).reference_from_probe
    np.testing.assert_allclose(found, rigid((0, 0, 0.5), (2, 0, 0)), atol=1e-9)


def test_nothing_is_made_up_inside_a_gap_or_before_the_start():
    buffer = forces(10, 20, 920, 930)
    assert buffer.at(21 * MS, 100 * MS) == Missing("a gap of 900 ms between samples")
    assert isinstance(buffer.at(9 * MS, 100 * MS), Missing)
    assert buffer.at(925 * MS, 100 * MS).wrench[2] == 925


def test_the_newest_sample_is_held_for_half_the_gap():
    assert forces(0, 10).at(30 * MS, 40 * MS).wrench[2] == 10
    assert isinstance(forces(0, 10).at(31 * MS, 40 * MS), Missing)


def test_a_fault_spoils_only_its_own_neighbourhood():
    buffer = forces(0, 10, 20, 30, 40, fault_at=20)
    spoiled = [t for t in range(41) if buffer.at(t * MS, 40 * MS) == Missing("saturated")]
    assert spoiled == list(range(11, 30))


def test_it_is_bounded_and_stays_ordered():
    kept = forces(*range(100), 50, 99).between(0, 10**12)
    assert [sample.time_ns // MS for sample in kept] == list(range(92, 100))


def test_waiting_ends_when_the_sample_comes():
    buffer = forces(0)
    assert not buffer.wait_until(5 * MS, 0)
    threading.Timer(0.01, buffer.extend, [[ForceSample(5 * MS, (0,) * 6)]]).start()
    assert buffer.wait_until(5 * MS, 20)
