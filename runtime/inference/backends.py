"""Choosing a backend. Each is imported only when chosen, as either can fail at import."""

from collections.abc import Callable

from .graph import Arrays, Graph, Runner
from .settings import InferenceSettings, Precision

# Raises a LiveCbctError unless the runner, built at this precision, gives the right answers.
Check = Callable[[Runner, Precision], object]


def open_runner(
    graph: Graph, settings: InferenceSettings, check: Check, resident: Arrays | None = None
) -> Runner:
    """Return a runner that has passed `check`.

    `resident` inputs, such as a volume, are given once and stay on the device.
    """
    if settings.uses_tensorrt:
        from .engines import open_engine

        return open_engine(graph, settings, check, resident or {})
    from .cpu import CpuRunner

    runner = CpuRunner(graph, settings.threads, resident or {})
    check(runner, "fp32")
    return runner
