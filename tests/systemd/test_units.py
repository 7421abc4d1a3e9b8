import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from livecbct.runtime.config import load_config

SYSTEMD = Path(__file__).resolve().parents[2] / "systemd"
UNITS = ["livecbct.service", "livecbct-engines.service", "livecbct-can@can0.service"]

needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")


@pytest.fixture(scope="module")
def analyze(tmp_path_factory):
    """Runs systemd-analyze on a unit as it is installed, but with a program that exists here."""
    folder = tmp_path_factory.mktemp("units")
    for unit in SYSTEMD.glob("*.service"):
        text = unit.read_text().replace("/opt/livecbct/current/bin/livecbct", sys.executable)
        (folder / unit.name.replace("@", "@can0")).write_text(text)
    for name in UNITS[:2]:
        (folder / f"{name}.d").mkdir()
        shutil.copy(SYSTEMD / "sandbox.conf", folder / f"{name}.d")

    def run(unit, *arguments):
        command = ["systemd-analyze", *arguments, "--no-pager", folder / unit]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    return run


@needs_systemd
@pytest.mark.parametrize("unit", UNITS)
def test_verify_is_clean(analyze, unit):
    assert analyze(unit, "verify") == ""


@needs_systemd
@pytest.mark.parametrize("unit", UNITS)
def test_exposure_is_at_most_3(analyze, unit):
    report = analyze(unit, "security", "--offline=true")
    assert float(re.search(r"Overall exposure level for .*: (\d+\.\d)", report)[1]) <= 3.0


def test_the_sandbox_hides_neither_the_gpu_nor_the_devices():
    text = (SYSTEMD / "sandbox.conf").read_text() + (SYSTEMD / "livecbct.service").read_text()
    settings = dict(re.findall(r"^(\w+)=(.*)$", text, re.MULTILINE))
    hiding = "PrivateDevices DeviceAllow DevicePolicy ProtectClock PrivateNetwork PrivateUsers"
    assert not settings.keys() & {*hiding.split(), "ProcSubset", "MemoryDenyWriteExecute"}
    assert {"AF_UNIX", "AF_CAN", "AF_INET"} <= set(settings["RestrictAddressFamilies"].split())


def test_the_example_configuration_is_valid_and_opens_nothing_to_the_network(tmp_path):
    config = load_config(SYSTEMD / "livecbct.toml")
    config.check_live()
    assert (config.server.host, config.openigtlink, config.metrics) == ("127.0.0.1", None, None)

    text = (SYSTEMD / "livecbct.toml").read_text()
    (tmp_path / "all.toml").write_text(re.sub(r"^# (\[|\w+ = )", r"\1", text, flags=re.MULTILINE))
    everything = load_config(tmp_path / "all.toml")
    assert all([everything.openigtlink, everything.metrics, everything.server.certificates])
