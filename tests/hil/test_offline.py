"""Every scenario that needs no wire, through the step alone. It repeats exactly, at any load."""

import pytest

from livecbct.calibration import read_volume
from livecbct.drivers.phantom import CONVEX, LINEAR, SCENARIOS, Phantom, abdomen, from_ct
from livecbct.drivers.phantom.verdict import checks
from livecbct.runtime import Registrar
from livecbct.runtime.step import Step, StepSettings
from support.offline import needs_wires, run_offline

RATE_HZ, CYCLES_RATE_HZ = 10, 5
NAMES = [name for name, each in SCENARIOS.items() if not needs_wires(each) and name != "demo"]


@pytest.fixture(scope="module")
def hold_to_figures(report):
    networks = Registrar("uscorunet"), Registrar("padreg")

    def run(suite, phantom, name, only=""):
        scenario = SCENARIOS[name]
        rate_hz = CYCLES_RATE_HZ if name == "cycles" else RATE_HZ
        records = run_offline(phantom, scenario, Step(StepSettings(), *networks), rate_hz)
        found = [check for check in checks(scenario, records) if only in check.name]
        assert found and any(record.score for record in records)
        report.add(suite, scenario, found, records)
        assert [str(check) for check in found if not check.passed] == []

    yield run
    for network in networks:
        network.close()


@pytest.fixture(scope="module")
def phantoms():
    anatomy = abdomen()
    return {probe: Phantom(anatomy, probe) for probe in (CONVEX, LINEAR)}


@pytest.mark.parametrize("name", NAMES)
def test_convex_probe(hold_to_figures, phantoms, name):
    hold_to_figures("Offline", phantoms[CONVEX], name)


@pytest.mark.parametrize("name", ["fast-press", "breathing"])
def test_linear_probe(hold_to_figures, phantoms, name):
    hold_to_figures("Offline, linear probe", phantoms[LINEAR], name)


@pytest.fixture(scope="module")
def real_ct(shared):
    return Phantom(from_ct(read_volume(shared / "data/totalseg-ct/example_ct.nii.gz")))


@pytest.mark.parametrize("name", ["fast-press", "breathing"])
def test_real_ct(hold_to_figures, real_ct, name):
    hold_to_figures("Offline, real CT", real_ct, name)


def test_a_sweep_through_slanting_bowel_shows_nothing_wrong(hold_to_figures, real_ct):
    hold_to_figures("Offline, real CT", real_ct, "wide-sweep", only="but wrong")


@pytest.mark.parametrize("name", ["slow-press", "fast-press"])
def test_poor_images_may_be_refused_but_show_nothing_wrong(hold_to_figures, phantoms, name):
    phantom = Phantom(phantoms[CONVEX].anatomy, poor=True)
    hold_to_figures("Offline, poor images", phantom, name, only="but wrong")
