"""The package as users get it: built from the tracked files, and run outside the checkout."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from livecbct.cli import COMMANDS

ROOT = Path(__file__).resolve().parents[1]
LAYERS = ("calibration", "drivers", "export", "proto", "runtime")


def python(*words, cwd):
    done = subprocess.run(
        [sys.executable, *map(str, words)], cwd=cwd, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    copy = tmp_path_factory.mktemp("package") / "source"
    ignored = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "node_modules", "build")
    shutil.copytree(ROOT, copy, ignore=ignored)
    return copy


@pytest.fixture(scope="module")
def wheel(source):
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", "../dist", cwd=source)
    return next((source.parent / "dist").glob("*.whl"))


def test_the_wheel_holds_every_file_of_every_layer(source, wheel):
    wanted = {
        f"livecbct/{path.relative_to(source).as_posix()}"
        for layer in LAYERS
        for path in (source / layer).rglob("*")
        if path.is_file() and path.suffix != ".sh"
    }
    assert wanted | {"livecbct/py.typed"} <= set(zipfile.ZipFile(wheel).namelist())


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_registers_without_pytorch(origin, source, wheel, tmp_path):
    requirement = wheel
    if origin == "git":
        git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for words in (["init"], ["add", "."], ["commit", "--message", "Everything"]):
            subprocess.run([*git, *words], check=True, capture_output=True)
        requirement = f"git+{source.as_uri()}"
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--target", "."]
    python("-m", "pip", "install", *options, requirement, cwd=tmp_path)
    script = (
        "import sys, numpy as np, livecbct.runtime as runtime\n"
        "image = np.random.default_rng(0).integers(0, 255, (64, 64), np.uint8)\n"
        "image = image.repeat(4, 0).repeat(4, 1)\n"
        "field = runtime.Registrar('uscorunet').register(np.roll(image, 3, 1), image).field_px\n"
        "print(runtime.__file__, round(float(np.median(field[..., 0]))), 'torch' in sys.modules)"
    )
    file, shift_px, has_torch = python("-c", script, cwd=tmp_path).split()
    assert (Path(file).is_relative_to(tmp_path), shift_px, has_torch) == (True, "3", "False")


def test_every_command_shows_its_help_without_pytorch(tmp_path):
    script = (
        "import sys, contextlib\n"
        "from livecbct import cli\n"
        "for name in cli.COMMANDS:\n"
        "    sys.argv = ['livecbct', name, '--help']\n"
        "    with contextlib.suppress(SystemExit): cli.main()\n"
        "assert 'torch' not in sys.modules"
    )
    assert python("-c", script, cwd=tmp_path).count("Usage:") == len(COMMANDS)
