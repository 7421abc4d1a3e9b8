"""The `livecbct` command: wiring only. Just the chosen command's module is imported."""

import importlib
import os
import sys

import typer

from . import __version__
from .errors import LiveCbctError

# Name: (module, its function or Typer group, summary).
COMMANDS = {
    "demo": ("runtime.demo", "demo", "Run a phantom, emulated devices, the daemon and the viewer."),
    "serve": ("runtime.serve", "serve", "Run the daemon from a configuration file."),
    "view": ("runtime.viewer.command", "view", "Show a daemon's stream in a browser."),
    "case": ("runtime.case_command", "app", "Load a volume, take keyframes, tare, record, end."),
    "replay": ("runtime.replay", "replay", "Run a recording, sequence or video through the step."),
    "recording": ("runtime.recording_command", "app", "Inspect and export recordings."),
    "register": ("runtime.register", "register", "Measure the deformation between two images."),
    "calibrate": ("runtime.calibrate.command", "app", "Calibrate a link from pixel to patient."),
    "doctor": ("runtime.doctor.command", "doctor", "Check an installation and say what to fix."),
    "certs": ("runtime.server.certs", "certs", "Make the certificates for mutual TLS."),
    "emulate": ("drivers.emulators.command", "emulate", "Play a scenario on real interfaces."),
    "engine": ("runtime.inference.command", "engine", "Build and self-test TensorRT engines."),
    "export": ("export.command", "export", "Turn a checkpoint into an ONNX model."),
    "train": ("export.training.command", "train", "Train or fine-tune a network."),
    "evaluate": ("export.evaluation.command", "evaluate", "Score models beside classical peers."),
    "bench": ("export.bench.command", "bench", "Time the live frame beside its baselines."),
}


def _build(chosen: str) -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(help=f"livecbct {__version__}: CBCT slices that follow the tissue.")(lambda: None)
    for name, (module, attribute, summary) in COMMANDS.items():
        if name != chosen:
            app.command(name, help=summary)(lambda: None)
            continue
        command = getattr(importlib.import_module(f".{module}", __package__), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, help=summary)
        else:
            app.command(name)(command)
    return app


def main() -> None:
    # After each small product, OpenBLAS workers spin on cores that the networks and gRPC need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # OpenCV would print its own warning before each of our errors.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")
    try:
        chosen = next((word for word in sys.argv[1:] if not word.startswith("-")), "")
        _build(chosen)(prog_name="livecbct")
    except (LiveCbctError, OSError) as error:
        sys.exit(f"livecbct: {error}")
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        sys.exit("livecbct: this command needs PyTorch: install livecbct with its [train] extra")
