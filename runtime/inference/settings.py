"""Where and how graphs run."""

import os
from pathlib import Path
from typing import Literal

from pydantic import Field

from ...settings import Settings

Backend = Literal["auto", "onnxruntime", "tensorrt"]
Precision = Literal["fp16", "fp32"]

JETSON_MARK = Path("/etc/nv_tegra_release")
# The graphs are small: more threads than this wait on each other.
_MAX_DEFAULT_THREADS = 4


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_threads(share: int = 1) -> int:
    """For one of `share` graphs that run at once."""
    return min(max(usable_cores() // share, 1), _MAX_DEFAULT_THREADS)


class InferenceSettings(Settings):
    backend: Backend = Field(
        default="auto", description="auto is TensorRT on a Jetson, else onnxruntime."
    )
    threads: int | None = Field(
        default=None, ge=1, le=64, description="onnxruntime: threads for a graph."
    )
    precision: Precision = Field(default="fp16", description="TensorRT: the precision tried first.")
    engine_dir: Path = Field(
        default=Path("~/.cache/livecbct/engines"),
        description="TensorRT: engines and the timing cache.",
    )
    optimization_level: int = Field(
        default=3, ge=0, le=5, description="TensorRT: the builder's effort."
    )

    @property
    def uses_tensorrt(self) -> bool:
        return self.backend == "tensorrt" or (self.backend == "auto" and JETSON_MARK.exists())
