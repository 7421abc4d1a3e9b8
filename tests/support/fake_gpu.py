"""Stand-ins for tensorrt, pycuda and cuda-bindings that hold the caller to CUDA's rules.

A plan is the ONNX graph itself, run by onnxruntime on host memory. Work on a stream happens
only when it is synchronized. test_fake_gpu.py holds these classes to the real bindings.
"""

import sys
import threading
import weakref
from collections import Counter
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

from livecbct.runtime.inference import engines, gpu
from livecbct.runtime.inference.builder import Plan
from livecbct.runtime.inference.cpu import CpuRunner
from livecbct.runtime.inference.graph import Graph


class Board:
    """What the fakes share, and the faults that a test can plant."""

    def __init__(self):
        self.name = "Orin"
        self.calls = Counter()
        self.threads = set()
        self.pushed = 0
        self.memory = weakref.WeakValueDictionary()
        self.pinned = weakref.WeakValueDictionary()
        self.streams = weakref.WeakValueDictionary()
        self.built = []
        self.error_px = {"fp16": 0, "fp32": 0}
        self.failing = set()

    def note(self, call):
        assert self.pushed, f"{call} without a current context"
        self.threads.add(threading.current_thread())
        self.calls[call] += 1
        return call not in self.failing


board = Board()


def precision_of(content):
    return "fp16" if b"/fp16" in content else "fp32"


# pycuda.driver


class Error(Exception):
    pass


def init(flags=0):
    if "init" in board.failing:
        raise Error("cuInit failed: no CUDA-capable device is detected")


class Context:
    def push(self):
        board.pushed += 1

    @staticmethod
    def pop():
        board.pushed -= 1


class Device:
    def __init__(self, number):
        assert number == 0

    def name(self):
        return board.name

    def compute_capability(self):
        return 8, 7

    def retain_primary_context(self):
        return Context()


class Stream:
    def __init__(self, flags=0):
        board.note("Stream")
        self._work, self._capturing = [], False
        board.streams[self.handle] = self

    @property
    def handle(self):
        return id(self)

    def synchronize(self):
        if not board.note("synchronize"):
            raise Error("cuStreamSynchronize failed: an illegal memory access was encountered")
        assert not self._capturing
        while self._work:
            self._work.pop(0)()


class DeviceAllocation:
    def __init__(self, size):
        self._bytes = np.full(size, 0xFF, np.uint8)
        board.memory[int(self)] = self

    def __int__(self):
        return self._bytes.ctypes.data


def mem_alloc(size):
    board.note("mem_alloc")
    assert type(size) is int
    return DeviceAllocation(size)


def pagelocked_empty(shape, dtype, order="C", mem_flags=0):
    board.note("pagelocked_empty")
    array = np.empty(shape, dtype)
    board.pinned[id(array)] = array
    return array


def _raw(array):
    return array.ravel("K").view(np.uint8)


def memcpy_htod(dest, src):
    board.note("memcpy_htod")
    dest._bytes[:] = _raw(src)


def memcpy_htod_async(dest, src, stream=None):
    board.note("memcpy_htod_async")
    assert id(src) in board.pinned
    stream._work.append(lambda: np.copyto(dest._bytes, _raw(src)))


def memcpy_dtoh_async(dest, src, stream=None):
    board.note("memcpy_dtoh_async")
    assert id(dest) in board.pinned
    stream._work.append(lambda: np.copyto(_raw(dest), src._bytes))


# tensorrt


class Logger:
    ERROR = 1

    def __init__(self, min_severity):
        pass


class Runtime:
    def __init__(self, logger):
        board.note("Runtime")

    def deserialize_cuda_engine(self, serialized_engine):
        board.note("deserialize_cuda_engine")
        try:
            return ICudaEngine(Graph.parse(serialized_engine))
        except ValueError:
            return None


class ICudaEngine:
    def __init__(self, graph):
        self._graph, self._tensors = graph, graph.inputs | graph.outputs

    @property
    def num_io_tensors(self):
        return len(self._tensors)

    def get_tensor_name(self, index):
        return sorted(self._tensors)[index]

    def get_tensor_shape(self, name):
        return list(self._tensors[name].shape)

    def create_execution_context(self):
        return IExecutionContext(self._graph) if board.note("create_execution_context") else None


class IExecutionContext:
    def __init__(self, graph):
        self._graph, self._addresses = graph, {}
        self._runner = CpuRunner(graph, 1, {})

    def set_tensor_address(self, name, memory):
        self._addresses[name] = memory
        return board.note("set_tensor_address")

    def execute_async_v3(self, stream_handle):
        stream = board.streams[stream_handle]
        assert board.calls["execute_async_v3"] or not stream._capturing, "capture before warm-up"
        stream._work.append(self._execute)
        return board.note("execute_async_v3")

    def _execute(self):
        arrays = {
            name: board.memory[self._addresses[name]]._bytes.view(dtype).reshape(shape)
            for name, (dtype, shape) in (self._graph.inputs | self._graph.outputs).items()
        }
        inputs = {name: arrays[name] for name in self._graph.inputs}
        for name, values in self._runner.run(inputs).items():
            arrays[name][...] = values + board.error_px[precision_of(self._graph.content)]


# cuda.bindings.driver. Its enumerations and handle types need no GPU, so the real ones are used.


def _status(call):
    from cuda.bindings.driver import CUresult

    return CUresult.CUDA_SUCCESS if board.note(call) else CUresult.CUDA_ERROR_INVALID_VALUE


def cuStreamBeginCapture(hStream, mode):
    board.streams[int(hStream)]._capturing = True
    return (_status("cuStreamBeginCapture"),)


def cuStreamEndCapture(hStream):
    stream = board.streams[int(hStream)]
    graph, stream._work, stream._capturing = stream._work, [], False
    return _status("cuStreamEndCapture"), graph


def cuGraphInstantiate(hGraph, flags):
    return _status("cuGraphInstantiate"), list(hGraph)


def cuGraphLaunch(hGraphExec, hStream):
    board.streams[int(hStream)]._work.extend(hGraphExec)
    return (_status("cuGraphLaunch"),)


def cuGraphDestroy(hGraph):
    hGraph.clear()
    return (_status("cuGraphDestroy"),)


def cuGraphExecDestroy(hGraphExec):
    hGraphExec.clear()
    return (_status("cuGraphExecDestroy"),)


PYCUDA = [
    *(Error, init, Context, Device, Stream, DeviceAllocation, mem_alloc, pagelocked_empty),
    *(memcpy_htod, memcpy_htod_async, memcpy_dtoh_async),
]
TENSORRT = [Logger, Runtime, ICudaEngine, IExecutionContext]
CUDA_BINDINGS = [
    *(cuStreamBeginCapture, cuStreamEndCapture, cuGraphInstantiate, cuGraphLaunch),
    *(cuGraphDestroy, cuGraphExecDestroy),
]


def _build(trt, content, optimization_level, timing_cache):
    board.built.append(precision_of(content))
    if f"build {precision_of(content)}" in board.failing:
        raise engines.DeviceError("no tactic")
    return Plan(content, 0)


@pytest.fixture
def fake_gpu(monkeypatch):
    """Makes `backend="tensorrt"` run on the stand-ins."""
    real_driver = pytest.importorskip("cuda.bindings.driver")
    board.__init__()
    for name, members in (("tensorrt", TENSORRT), ("pycuda.driver", PYCUDA)):
        module = ModuleType(name)
        vars(module).update({member.__name__: member for member in members}, __version__="10.3.0")
        monkeypatch.setitem(sys.modules, name, module)
    types = {
        name: getattr(real_driver, name) for name in ("CUresult", "CUstream", "CUstreamCaptureMode")
    }
    driver = SimpleNamespace(**types, **{call.__name__: call for call in CUDA_BINDINGS})
    monkeypatch.setattr("livecbct.runtime.inference.cuda_graph.driver", driver)
    monkeypatch.setattr(engines, "build_engine", _build)
    runners, real_runner = weakref.WeakSet(), engines.EngineRunner

    def tracked(*arguments):
        runners.add(runner := real_runner(*arguments))
        return runner

    monkeypatch.setattr(engines, "EngineRunner", tracked)
    gpu.the_gpu.cache_clear()
    yield board
    for runner in runners:
        runner.close()
    gpu.the_gpu.cache_clear()
