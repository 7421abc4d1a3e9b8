"""`livecbct engine`."""

from pathlib import Path
from typing import Annotated

import typer

from .contract import Model


def engine(
    models: Annotated[
        list[str] | None,
        typer.Argument(help="ONNX files, uscorunet or padreg. By default, both shipped models."),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(help="Take the models and settings from a daemon's TOML file.")
    ] = None,
    engine_dir: Annotated[Path | None, typer.Option(help="Where engines are cached.")] = None,
    fp32: Annotated[bool, typer.Option("--fp32", help="Do not try fp16.")] = False,
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Drop cached engines first.")] = False,
) -> None:
    """Build TensorRT engines for this GPU, and run each model's self-test on its engine."""
    from ..config import Config, load_config
    from .engines import forget

    daemon = load_config(config) if config else Config(version=1)
    settings = daemon.inference
    if config and not settings.uses_tensorrt:
        typer.echo("nothing to build: this configuration runs on onnxruntime here")
        return
    changes = {"backend": "tensorrt", "engine_dir": engine_dir, "precision": fp32 and "fp32"}
    settings = settings.model_copy(update={key: new for key, new in changes.items() if new})
    names = models or (daemon.model_names if config else ("uscorunet", "padreg"))
    for model in [Model.load(name) for name in names]:
        if rebuild:
            forget(model.graph, settings)
        runner = model.open(settings)
        drift_px = model.self_test(runner, settings.precision)
        runner.close()
        typer.echo(f"{model.id}: {runner.backend}; self-test within {drift_px:.3f} px")
    typer.echo(f"engines are in {settings.engine_dir.expanduser()}")
