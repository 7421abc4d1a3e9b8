"""The TensorRT backend: one engine, with buffers that are pinned and allocated once."""

import logging
import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from ...arrays import Array
from ...errors import DeviceError
from .builder import logger
from .gpu import Gpu
from .graph import Arrays, Graph
from .settings import Precision

if TYPE_CHECKING:
    from .cuda_graph import CudaGraph

log = logging.getLogger(__name__)


class UnreadableEngine(DeviceError):
    """The plan is damaged, or was built for another graph, TensorRT or device."""


class _Execution:
    """Every method runs on the CUDA thread."""

    def __init__(self, gpu: Gpu, graph: Graph) -> None:
        self._trt, self._driver, self._graph = gpu.trt, gpu.driver, graph
        self._runtime: Any = None
        self._engine: Any = None
        self._context: Any = None
        self._stream: Any = None
        self._device: dict[str, Any] = {}
        self._host: dict[str, Array] = {}
        self.replay: CudaGraph | None = None

    def load(self, plan: bytes, resident: Arrays) -> None:
        self._runtime = self._trt.Runtime(logger(self._trt))
        self._engine = self._runtime.deserialize_cuda_engine(plan)
        if self._engine is None:
            raise UnreadableEngine("TensorRT cannot read the engine")
        tensors = self._graph.inputs | self._graph.outputs
        names = map(self._engine.get_tensor_name, range(self._engine.num_io_tensors))
        shapes = {name: tuple(self._engine.get_tensor_shape(name)) for name in names}
        if shapes != {name: tensor.shape for name, tensor in tensors.items()}:
            raise UnreadableEngine("the engine was built from another graph")
        self._context = self._engine.create_execution_context()
        if self._context is None:
            raise DeviceError("TensorRT cannot start the engine: the GPU may be out of memory")
        self._stream = self._driver.Stream()
        for name, (dtype, shape) in tensors.items():
            self._device[name] = self._driver.mem_alloc(dtype.itemsize * int(np.prod(shape)))
            if name in resident:
                self._driver.memcpy_htod(self._device[name], np.ascontiguousarray(resident[name]))
            else:
                self._host[name] = self._driver.pagelocked_empty(shape, dtype)
                self._host[name].fill(0)
            if not self._context.set_tensor_address(name, int(self._device[name])):
                raise DeviceError(f"TensorRT refuses the buffer for {name}")
        # The first launch allocates and loads kernels, which a capture does not allow.
        self._enqueue()
        self._stream.synchronize()
        self._capture()

    def _capture(self) -> None:
        try:
            from .cuda_graph import CudaGraph

            self.replay = CudaGraph(self._stream.handle, self._enqueue)
        except ImportError:
            log.info("without cuda-bindings, each kernel is launched on its own")
        except (RuntimeError, DeviceError, self._driver.Error) as error:
            log.warning("no CUDA graph, so each kernel is launched on its own: %s", error)

    def _enqueue(self) -> None:
        for name in self._graph.inputs.keys() & self._host.keys():
            self._driver.memcpy_htod_async(self._device[name], self._host[name], self._stream)
        if not self._context.execute_async_v3(self._stream.handle):
            raise DeviceError("TensorRT failed to launch the engine")
        for name in self._graph.outputs:
            self._driver.memcpy_dtoh_async(self._host[name], self._device[name], self._stream)

    def run(self, inputs: Arrays) -> dict[str, Array]:
        if self._context is None:
            raise DeviceError("the engine is closed")
        for name, array in inputs.items():
            np.copyto(self._host[name], array)
        (self.replay.launch if self.replay else self._enqueue)()
        self._stream.synchronize()
        return {name: self._host[name].copy() for name in self._graph.outputs}

    def release(self) -> None:
        if self.replay:
            self.replay.close()
        # Dropping the last reference frees each of these; the order is TensorRT's.
        self.replay = self._context = None
        self._engine = None
        self._runtime = self._stream = None
        self._device.clear()
        self._host.clear()


class EngineRunner:
    def __init__(
        self, gpu: Gpu, graph: Graph, plan: bytes, precision: Precision, resident: Arrays
    ) -> None:
        graph.check_inputs(resident, graph.inputs.keys() - resident.keys())
        self._gpu, self._graph, self._resident = gpu, graph, set(resident)
        self._execution = _Execution(gpu, graph)
        self._release = weakref.finalize(self, gpu.call, self._execution.release)
        try:
            gpu.call(lambda: self._execution.load(plan, resident))
        except DeviceError:
            self.close()
            raise
        launch = ", CUDA graph" if self._execution.replay else ""
        self.backend = f"tensorrt {gpu.version} {precision}{launch}"

    def run(self, inputs: Arrays) -> dict[str, Array]:
        self._graph.check_inputs(inputs, self._resident)
        return self._gpu.call(lambda: self._execution.run(inputs))

    def close(self) -> None:
        self._release()
