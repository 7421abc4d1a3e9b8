"""The force's faults again, with a CAN sensor."""

import pytest

from livecbct.drivers.phantom import SCENARIOS

from .rig import Rig, RigFile


@pytest.mark.parametrize("name", ["force-cable", "line-noise"])
def test_scenario(pytestconfig, full, judge_live, tmp_path, name):
    if not full or pytestconfig.getoption("rig"):
        pytest.skip("runs with --full, unless a rig file chooses the sensor")
    with Rig(RigFile(version=1, wiring={"sensor": "netcanoem"}), tmp_path) as rig:
        records = rig.run(SCENARIOS[name])
    judge_live(SCENARIOS[name], records, suite="Live, CAN sensor")
