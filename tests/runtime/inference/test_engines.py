"""The TensorRT backend, on stand-ins."""

import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from livecbct.errors import DeviceError, InputError
from livecbct.runtime import Registrar
from livecbct.runtime.inference import gpu, settings
from livecbct.runtime.inference.backends import open_runner
from livecbct.runtime.inference.command import engine
from livecbct.runtime.inference.graph import Graph
from livecbct.runtime.inference.settings import InferenceSettings
from support.tiny_model import SIZE, saved, tiny_model

IMAGES = np.random.default_rng(1).integers(0, 256, (8, 2, *SIZE), np.uint8)


@pytest.fixture
def model(tmp_path):
    return saved(tiny_model(), tmp_path)


@pytest.fixture
def on_gpu(tmp_path):
    return InferenceSettings(backend="tensorrt", engine_dir=tmp_path / "engines")


def assert_equals_cpu(registrar, model):
    cpu = Registrar(model, InferenceSettings(backend="onnxruntime"))
    with ThreadPoolExecutor(3) as callers:
        results = list(callers.map(lambda pair: registrar.register(*pair), IMAGES))
    for pair, result in zip(IMAGES, results, strict=True):
        np.testing.assert_allclose(result.field_px, cpu.register(*pair).field_px, atol=0.01)


def test_one_thread_replays_one_graph_on_fixed_buffers(fake_gpu, model, on_gpu):
    registrar = Registrar(model, on_gpu)
    assert registrar.backend == "tensorrt 10.3.0 fp16, CUDA graph"
    fake_gpu.calls.clear()
    assert_equals_cpu(registrar, model)
    assert fake_gpu.calls == {"cuGraphLaunch": len(IMAGES), "synchronize": len(IMAGES)}
    assert len(fake_gpu.threads - {threading.current_thread()}) == len(fake_gpu.threads) == 1
    assert fake_gpu.pushed == 0


@pytest.mark.parametrize("fault", ["no cuda-bindings", "cuStreamEndCapture", "cuGraphInstantiate"])
def test_runs_without_a_cuda_graph(fake_gpu, model, on_gpu, monkeypatch, fault):
    fake_gpu.failing.add(fault)
    if fault == "no cuda-bindings":
        monkeypatch.setitem(sys.modules, "livecbct.runtime.inference.cuda_graph", None)
    registrar = Registrar(model, on_gpu)
    assert registrar.backend == "tensorrt 10.3.0 fp16"
    assert_equals_cpu(registrar, model)


def test_cache_is_keyed_by_graph_version_and_device(fake_gpu, model, on_gpu, tmp_path):
    def builds():
        gpu.the_gpu.cache_clear()
        Registrar(model, on_gpu).close()
        return len(fake_gpu.built)

    assert (builds(), builds()) == (1, 1)
    fake_gpu.name = "NVIDIA Thor"
    assert builds() == 2
    sys.modules["tensorrt"].__version__ = "11.4.1"
    assert builds() == 3
    saved(tiny_model(gain=2), tmp_path)
    assert (builds(), builds()) == (4, 4)
    for path in on_gpu.engine_dir.iterdir():
        path.write_bytes(path.read_bytes()[:100])
    assert (builds(), builds()) == (5, 5)


@pytest.mark.parametrize("error_px", [0.2, np.nan])
def test_wrong_fp16_gives_way_to_fp32_and_says_so(fake_gpu, model, on_gpu, caplog, error_px):
    fake_gpu.error_px["fp16"] = error_px
    registrar = Registrar(model, on_gpu)
    assert registrar.backend == "tensorrt 10.3.0 fp32, CUDA graph (fp16 failed)"
    assert "self-test failed" in caplog.text
    assert_equals_cpu(registrar, model)


def test_failed_fp16_build_is_retried_only_on_request(fake_gpu, model, on_gpu, capsys):
    fake_gpu.failing.add("build fp16")
    for _ in range(2):
        assert "fp16 failed" in Registrar(model, on_gpu).backend
    assert fake_gpu.built == ["fp16", "fp32"]
    fake_gpu.failing.clear()
    engine([str(model)], engine_dir=on_gpu.engine_dir, rebuild=True)
    assert "tensorrt 10.3.0 fp16, CUDA graph; self-test within" in capsys.readouterr().out


def test_cached_engine_is_tested_at_every_start(fake_gpu, model, on_gpu):
    Registrar(model, on_gpu).close()
    fake_gpu.error_px = {"fp16": 0.2, "fp32": 0.02}
    with pytest.raises(InputError, match="fp32 may be"):
        Registrar(model, on_gpu)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("init", "no CUDA-capable device"),
        ("create_execution_context", "out of memory"),
        ("set_tensor_address", "refuses the buffer"),
        ("execute_async_v3", "failed to launch"),
        ("synchronize", "illegal memory access"),
    ],
)
def test_unusable_gpu_is_an_error(fake_gpu, model, on_gpu, fault, message):
    fake_gpu.failing.add(fault)
    with pytest.raises(DeviceError, match=message):
        Registrar(model, on_gpu)
    assert fake_gpu.pushed == 0


def test_old_tensorrt_is_refused(fake_gpu, model, on_gpu):
    sys.modules["tensorrt"].__version__ = "8.6.2"
    with pytest.raises(DeviceError, match="too old"):
        Registrar(model, on_gpu)


def test_jetson_without_tensorrt_never_falls_to_the_cpu(fake_gpu, model, monkeypatch):
    monkeypatch.setattr(settings, "JETSON_MARK", model)
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    with pytest.raises(DeviceError, match="python3-libnvinfer"):
        Registrar(model)


def test_memory_is_freed_on_close_and_on_collection(fake_gpu, model, on_gpu):
    closed, dropped = Registrar(model, on_gpu), Registrar(model, on_gpu)
    assert len(fake_gpu.memory) == 6
    closed.close()
    del dropped
    gc.collect()
    assert not fake_gpu.memory
    assert fake_gpu.calls["cuGraphExecDestroy"] == 2
    with pytest.raises(DeviceError, match="closed"):
        closed.register(*IMAGES[0])


@pytest.mark.parametrize("backend", ["onnxruntime", "tensorrt"])
def test_any_graph_runs_with_a_resident_input(fake_gpu, on_gpu, backend):
    text = """<ir_version: 8, opset_import: ["" : 17]>
        add (float[3,3] volume, float[3,3] shift) => (float[3,3] sum) {sum = Add(volume, shift)}"""
    graph = Graph.parse(onnx.parser.parse_model(text).SerializeToString())
    # Transposed arrays are a trap: CUDA copies them in memory order.
    values = np.arange(9, dtype=np.float32).reshape(3, 3).T
    chosen = on_gpu.model_copy(update={"backend": backend})
    runner = open_runner(graph, chosen, lambda *_: None, {"volume": values})
    for gain in (1, 2):
        assert (runner.run({"shift": gain * values})["sum"] == (1 + gain) * values).all()
    assert fake_gpu.calls["memcpy_htod"] == (backend == "tensorrt")
    for wrong in (values[:1], values.astype(float)):
        with pytest.raises(InputError, match=r"shift float32\[3, 3\]"):
            runner.run({"shift": wrong})
