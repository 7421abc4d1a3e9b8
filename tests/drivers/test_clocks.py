import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from livecbct.drivers.clocks import BurstClock, ForeignClock
from livecbct.drivers.samples import Missing
from support.devices import MS

HOUR = 3_600_000 * MS
EPOCH = 1_700_000_000_000 * MS


def test_a_zero_stamp_takes_the_arrival():
    clock = ForeignClock()
    assert [clock.to_local(0, t) for t in (5, 9)] == [5, 9]


@pytest.mark.parametrize("offset_ns", [EPOCH, EPOCH + HOUR, EPOCH - HOUR, 1])
@pytest.mark.parametrize("drift", [0, 2e-4, -2e-4])
def test_offset_drift_and_jitter_are_removed(offset_ns, drift):
    clock, rng = ForeignClock(), np.random.default_rng(0)
    errors_ns = [
        clock.to_local(offset_ns + round(t * (1 + drift)), t + int(rng.exponential(5 * MS))) - t
        for t in range(HOUR, HOUR + 60_000 * MS, 20 * MS)
    ]
    assert np.abs(errors_ns[50:]).max() < 4 * MS


@pytest.mark.parametrize("step_ns", [HOUR, -HOUR, EPOCH, -300 * MS, 300 * MS])
def test_a_clock_step_costs_at_most_one_sample(step_ns):
    clock, times = ForeignClock(), range(0, 2000 * MS, 20 * MS)
    mapped = [clock.to_local(EPOCH + t + step_ns * (t > 1000 * MS), t) for t in times]
    wrong = [found for found, t in zip(mapped, times, strict=True) if found != t]
    assert len(wrong) <= 1
    assert all(isinstance(found, Missing) for found in wrong)


def test_a_backlog_shows_as_old_samples():
    clock = ForeignClock()
    clock.to_local(EPOCH, 0)
    mapped = [clock.to_local(EPOCH + n * 20 * MS, n * 30 * MS) for n in range(1, 101)]
    assert mapped[-1] == pytest.approx(2000 * MS, abs=3 * MS)


def test_a_stuck_clock_and_a_straggler_are_named_and_not_taken_as_new():
    clock = ForeignClock()
    clock.to_local(EPOCH, 0)
    for n in range(1, 4):
        assert "clock" in clock.to_local(EPOCH, n * MS).reason
    assert "clock" in clock.to_local(EPOCH - 50 * MS, 5 * MS).reason
    assert clock.to_local(EPOCH + 20 * MS, 20 * MS) == 20 * MS


def test_bursts_of_16_ms_are_spread_evenly():
    clock = BurstClock(1000)
    times = [t for n in range(1, 20) for t in clock.spread(16, HOUR + n * 16 * MS)]
    assert set(np.diff(times)) == {MS}


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(1000, 900 * MS))))
def test_spread_times_rise_and_never_pass_their_arrival(bursts):
    clock, now_ns, times = BurstClock(1000), HOUR, []
    for count, wait_ns in bursts:
        now_ns += wait_ns
        spread = clock.spread(count, now_ns)
        assert len(spread) == count
        assert all(now_ns - count * MS < t <= now_ns for t in spread)
        times += spread
    assert times == sorted(set(times))
