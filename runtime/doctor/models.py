"""The GPU, the engines and each model's self-test."""

from collections.abc import Iterator
from pathlib import Path

from ...errors import LiveCbctError
from ..config import Config
from ..inference.contract import Model
from ..inference.engines import engine_path
from ..inference.gpu import the_gpu
from ..inference.settings import JETSON_MARK, InferenceSettings
from .findings import Finding

_BUILD = "sudo systemctl restart livecbct-engines, or run `livecbct engine --config FILE`"


def check(config: Config) -> Iterator[Finding]:
    if config.inference.uses_tensorrt:
        try:
            gpu = the_gpu()
        except LiveCbctError as error:
            fix = "run systemd/install.sh again; the daemon's user must be in video and render"
            yield Finding("GPU", "failure", str(error), fix)
            return
        yield Finding("GPU", "ok", f"{gpu.device}, TensorRT {gpu.version}")
    elif JETSON_MARK.exists():
        fix = "remove `backend` from [inference]"
        yield Finding("GPU", "warning", "this Jetson runs the networks on its CPU", fix)
    else:
        yield Finding("GPU", "ok", "not used: the networks run on the CPU")
    for name in config.model_names:
        yield _check_model(name, config.inference)


def _check_model(name: str | Path, settings: InferenceSettings) -> Finding:
    try:
        model = Model.load(name)
        # Opening it would build one, which takes minutes.
        if settings.uses_tensorrt and not any(
            engine_path(model.graph, precision, settings).exists()
            for precision in (settings.precision, "fp32")
        ):
            return Finding("engine", "warning", f"none is built yet for {model.id}", _BUILD)
        runner = model.open(settings)
    except (LiveCbctError, OSError) as error:
        fix = "check [models]; on a GPU, also try `livecbct engine --rebuild --config FILE`"
        return Finding("model", "failure", str(error), fix)
    runner.close()
    return Finding("model", "ok", f"{model.id} passed its self-test on {runner.backend}")
