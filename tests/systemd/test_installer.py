"""The installer, under a temporary root. A tiny wheel stands in for livecbct and all it needs."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

INSTALLER = Path(__file__).resolve().parents[2] / "systemd/install.sh"

pytestmark = pytest.mark.skipif(not shutil.which("systemd-sysusers"), reason="needs systemd")


def wheels_of(folder, body):
    folder.mkdir()
    info = "livecbct-1.dist-info"
    with zipfile.ZipFile(folder / "livecbct-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("stand_in.py", f"def main(): {body}")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: livecbct\nVersion: 1\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/entry_points.txt", "[console_scripts]\nlivecbct = stand_in:main\n")
        wheel.writestr(f"{info}/RECORD", "")
    return folder


def install(root, *arguments):
    command = [INSTALLER, "--root", root, "--python", sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_install_offline_upgrade_fail_and_uninstall(tmp_path):
    root = tmp_path / "the root"
    config, units = root / "etc/livecbct/livecbct.toml", root / "etc/systemd/system"

    def installed():
        return subprocess.check_output(root / "opt/livecbct/current/bin/livecbct", text=True)

    done = install(
        root, "--wheels", wheels_of(tmp_path / "a", "print('a')"), "--can", "can0:500000"
    )
    assert done.returncode == 0, done.stderr
    assert installed() == "a\n"
    assert config.read_text() == INSTALLER.with_name("livecbct.toml").read_text()
    assert (root / "etc/livecbct/can0.env").read_text() == "BITRATE_BPS=500000\n"
    enabled = {link.name for link in (units / "multi-user.target.wants").iterdir()}
    assert enabled == {"livecbct.service", "livecbct-can@can0.service"}
    assert len(list(units.glob("*.service.d/10-sandbox.conf"))) == 2
    if os.geteuid() == 0:
        groups = (root / "etc/group").read_text().splitlines()
        joined = {line.partition(":")[0] for line in groups if line.endswith(":livecbct")}
        assert joined == {"video", "render", "dialout"}
        assert (root / "var/lib/livecbct").stat().st_uid != 0

    config.write_text("mine")
    assert install(root, "--wheels", wheels_of(tmp_path / "b", "print('b')")).returncode == 0
    assert install(root, "--wheels", wheels_of(tmp_path / "c", "return 1")).returncode != 0
    assert installed() == "b\n"
    assert len(list(root.glob("opt/livecbct/release-*"))) == 1

    (root / "var/lib/livecbct").mkdir(parents=True, exist_ok=True)
    (root / "var/lib/livecbct/case.mcap").write_text("kept")
    for _ in range(2):
        assert install(root, "--uninstall").returncode == 0
    left = {str(path.relative_to(root)) for path in root.rglob("*livecbct*")}
    assert left == {"etc/livecbct", "etc/livecbct/livecbct.toml", "var/lib/livecbct"}
    assert config.read_text() == "mine"
    assert (root / "var/lib/livecbct/case.mcap").read_text() == "kept"


@pytest.mark.parametrize(
    ("release", "wanted"),
    [
        ("R36 (release), REVISION: 4.3", "livecbct[jetson] cuda-bindings==12.* numpy<2"),
        ("R38 (release), REVISION: 2.1", "livecbct[jetson] cuda-bindings==13.*"),
        ("R36 (release), REVISION: 3.0", "install JetPack 6.1 or later"),
    ],
)
def test_what_each_jetpack_is_given(tmp_path, release, wanted):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/nv_tegra_release").write_text(f"# {release}, GCID: 1, BOARD: generic\n")
    # A Python that has every module, and whose environments' pip only shows its arguments.
    python = tmp_path / "python"
    python.write_text(
        '#!/bin/bash\n[[ $2 == venv ]] || exit 0\nmkdir "$4/bin"\nln -s /bin/echo "$4/bin/pip"\n'
    )
    python.chmod(0o755)
    done = install(tmp_path, "--python", python, "--wheels", wheels_of(tmp_path / "w", "pass"))
    assert wanted in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--can", "../x:1"], "can0:250000"),
        (["--wheels", "nowhere"], "holds no livecbct wheel"),
        (["--wheels"], "needs a value"),
        (["--purge"], "unknown option"),
    ],
)
def test_bad_arguments_change_nothing(tmp_path, arguments, cause):
    done = install(tmp_path, *arguments)
    assert done.returncode == 1
    assert cause in done.stderr
    assert not list(tmp_path.iterdir())
