"""The stand-ins may offer only what the real bindings do."""

import inspect
import re

import pytest

from support import fake_gpu


def calls_of(stand_ins, real_module):
    """Each public member of the stand-ins, beside the real one of the same name."""
    for stand_in in stand_ins:
        real = getattr(real_module, stand_in.__name__)
        if not inspect.isclass(stand_in):
            yield stand_in, real
            continue
        for name in vars(stand_in):
            if not name.startswith("_"):
                yield getattr(stand_in, name), getattr(real, name)


def parameters(function):
    return list(inspect.signature(function).parameters)


@pytest.mark.parametrize(
    "module", ["tensorrt_rtx", pytest.param("tensorrt", marks=pytest.mark.hardware)]
)
def test_tensorrt_names_and_signatures(module):
    real_module = pytest.importorskip(module)
    constructors = [
        (getattr(fake_gpu, name).__init__, getattr(real_module, name).__init__)
        for name in ("Logger", "Runtime")
    ]
    for stand_in, real in [*calls_of(fake_gpu.TENSORRT, real_module), *constructors]:
        assert isinstance(stand_in, property) == isinstance(real, property)
        if inspect.isfunction(stand_in):
            # pybind11 gives signatures only as text; the first is the overload that we call.
            text = re.search(rf"{stand_in.__name__}\((self.*)\) ->", real.__doc__)[1]
            found = re.findall(r"\b([a-z_]+): [\w.]+( =)?", text)
            ours = parameters(stand_in)
            assert [name for name, _ in found[: len(ours)]] == ours
            assert all(default for _, default in found[len(ours) :])


def test_cuda_bindings_names_and_signatures():
    driver = pytest.importorskip("cuda.bindings.driver")
    for stand_in, real in calls_of(fake_gpu.CUDA_BINDINGS, driver):
        assert parameters(stand_in) == parameters(real)


@pytest.mark.hardware
def test_pycuda_names():
    for stand_in, real in calls_of(fake_gpu.PYCUDA, pytest.importorskip("pycuda.driver")):
        assert callable(stand_in) == callable(real)
