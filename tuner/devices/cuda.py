"""An NVIDIA GPU, through the driver API in its primary context, which PyTorch and CuPy share."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from cuda.bindings import driver

from tuner.devices.protocol import DeviceInfo
from tuner.model.architectures import Capability
from tuner.model.dtypes import DataType
from tuner.model.errors import DeviceError, DeviceMemoryError, ToolError
from tuner.model.launch import Binary, Geometry, TensorMap
from tuner.model.targets import TARGETS, Target

_EMPTY_KERNEL = b".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry empty() { ret; }\n\0"
_LARGEST_CLUSTER = 8


def call(function: Any, *arguments: object) -> Any:
    status, *results = function(*arguments)
    if status:
        error = DeviceMemoryError if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY else DeviceError
        raise error(f"{function.__name__}: {status.name}")
    return results[0] if len(results) == 1 else results


def device_count() -> int:
    call(driver.cuInit, 0)
    return int(call(driver.cuDeviceGetCount))


def _version_text(version: int) -> str:
    return f"CUDA {version // 1000}.{version % 1000 // 10}"


def _driver_version() -> str:
    """Raises ToolError where the driver is too old to load what these bindings' NVRTC compiles."""
    version = int(call(driver.cuDriverGetVersion))
    if version // 1000 < driver.CUDA_VERSION // 1000:
        remedy = "update the driver"
        if version // 1000 == 12:
            remedy += ", or install gemm-tuner's `cuda12` extra in place of `cuda`"
        raise ToolError(
            f"the NVIDIA driver supports {_version_text(version)}, and the installed cuda-bindings are for "
            f"{_version_text(driver.CUDA_VERSION)}: {remedy}"
        )
    return _version_text(version)


@cache
def _launch_attributes(cluster: int, overlap: bool) -> list[Any]:
    attributes = []
    if cluster > 1:
        attributes.append(attribute := driver.CUlaunchAttribute())
        attribute.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        shape = attribute.value.clusterDim
        shape.x, shape.y, shape.z = cluster, 1, 1
    if overlap:  # safe because every sm_90 kernel here waits for the one before it
        attributes.append(attribute := driver.CUlaunchAttribute())
        attribute.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        attribute.value.programmaticStreamSerializationAllowed = 1
    return attributes


def _launch_config(geometry: Geometry, overlap: bool) -> Any:
    config = driver.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = geometry.blocks, 1, 1
    config.blockDimX, config.blockDimY, config.blockDimZ = geometry.threads, 1, 1
    config.sharedMemBytes = geometry.lds_bytes
    attributes = _launch_attributes(geometry.cluster, overlap)
    config.attrs = attributes  # copies them
    config.numAttrs = len(attributes)
    return config


@cache
def _box_arguments(dtype: DataType, box: tuple[int, int], swizzle_bytes: int) -> tuple[Any, ...]:
    """The arguments of cuTensorMapEncodeTiled that no size changes: its first, then those after the strides."""
    # TMA only moves bytes, but that it rounds f32 to tf32, which `wgmma` would cut.
    element = "TFLOAT32" if dtype is DataType.XF32 else f"UINT{dtype.bits}"
    swizzle = f"{swizzle_bytes}B" if swizzle_bytes else "NONE"
    # A box of block scales takes 16 bytes of each row: whole lines would put all of K's before the first product.
    promotion = "L2_128B" if dtype.bytes(box[0]) > 16 else "NONE"
    return (
        getattr(driver.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{element}"),
        [driver.cuuint32_t(extent) for extent in (*box, 1)],
        [driver.cuuint32_t(1)] * 3,
        driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        getattr(driver.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{swizzle}"),
        getattr(driver.CUtensorMapL2promotion, f"CU_TENSOR_MAP_L2_PROMOTION_{promotion}"),
        driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )


@dataclass(frozen=True)
class _Kernel:
    module: Any
    function: Any


class _Launch:
    def __init__(self, kernel: _Kernel, config: Any, arguments: bytearray, stream: int) -> None:
        self.arguments = arguments
        self._view = (ctypes.c_char * len(arguments)).from_buffer(arguments)
        self._pointers = ctypes.c_void_p(ctypes.addressof(self._view))
        self._parameters = ctypes.addressof(self._pointers)
        self._function = kernel.function
        self._config = config
        self._own_stream = stream
        self._stream: int | None = None

    def __call__(self, stream: int | None = None) -> None:
        wanted = self._own_stream if stream is None else stream
        if wanted != self._stream:
            self._config.hStream = driver.CUstream(wanted)
            self._stream = wanted
        (status,) = driver.cuLaunchKernelEx(self._config, self._function, self._parameters, 0)
        if status:
            raise DeviceError(f"cuLaunchKernelEx: {status.name}")


class _Graph:
    """The events are nodes of the graph, so its own launch latency is not in the time."""

    def __init__(self, stream: Any, enqueue: Callable[[], None]) -> None:
        self._stream = stream
        self._events = [call(driver.cuEventCreate, 0) for _ in range(2)]
        external = driver.CUevent_record_flags.CU_EVENT_RECORD_EXTERNAL.value
        call(driver.cuStreamBeginCapture, stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        try:
            call(driver.cuEventRecordWithFlags, self._events[0], stream, external)
            enqueue()
            call(driver.cuEventRecordWithFlags, self._events[1], stream, external)
        finally:
            status, graph = driver.cuStreamEndCapture(stream)
        if status:
            raise DeviceError(f"cuStreamEndCapture: {status.name}")
        self._graph = call(driver.cuGraphInstantiate, graph, 0)
        call(driver.cuGraphDestroy, graph)

    def time(self) -> float:
        call(driver.cuGraphLaunch, self._graph, self._stream)
        call(driver.cuStreamSynchronize, self._stream)
        return float(call(driver.cuEventElapsedTime, *self._events)) * 1e3

    def close(self) -> None:
        call(driver.cuGraphExecDestroy, self._graph)
        for event in self._events:
            call(driver.cuEventDestroy, event)


class CudaDevice:
    host_memory = False

    def __init__(self, index: int = 0) -> None:
        version = _driver_version()
        if not 0 <= index < device_count():
            raise ToolError(f"there is no NVIDIA device {index}: {device_count()} found")
        self._device = call(driver.cuDeviceGet, index)
        self._context = call(driver.cuDevicePrimaryCtxRetain, self._device)
        self.activate()
        self._stream = call(driver.cuStreamCreate, driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value)
        self.stream = int(self._stream)
        self._lds_limit = self._attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self._monitor: Any = None
        self.info = DeviceInfo(
            call(driver.cuDeviceGetName, 256, self._device).split(b"\0")[0].decode(),
            self._target(),
            int(call(driver.cuDeviceTotalMem, self._device)),
            version,
            call(driver.cuDeviceGetPCIBusId, 32, self._device).split(b"\0")[0].decode(),
        )

    def activate(self) -> None:
        """Make this device's context the calling thread's."""
        call(driver.cuCtxSetCurrent, self._context)

    def _attribute(self, name: str) -> int:
        attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call(driver.cuDeviceGetAttribute, attribute, self._device))

    def _target(self) -> Target:
        major, minor = (self._attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        if major < 8:
            raise ToolError(f"this GPU is sm_{major}{minor}, and the kernels need sm_80 or later")
        name = f"sm_{major}{minor}"
        bus_bytes = self._attribute("GLOBAL_MEMORY_BUS_WIDTH") // 8
        transfers_per_ms = 2 * self._attribute("MEMORY_CLOCK_RATE")  # the clock is in kHz, at double data rate
        target = replace(
            TARGETS.get(name, TARGETS["sm_80"]),
            name=name,
            compute_units=self._attribute("MULTIPROCESSOR_COUNT"),
            lds_bytes=self._lds_limit,
            cache_bytes=self._attribute("L2_CACHE_SIZE"),
            bandwidth_gb_s=bus_bytes * transfers_per_ms // 1_000_000,
        )
        if target.has(Capability.WGMMA):
            return replace(target, cluster_capacity=self._cluster_capacity(target))
        return target

    def _cluster_capacity(self, target: Target) -> tuple[int, ...]:
        """A cluster stays within one group of multiprocessors, and the groups' sizes differ from card to card."""
        kernel = self._load(_EMPTY_KERNEL, "empty")
        found = [target.compute_units]
        for size in range(2, _LARGEST_CLUSTER + 1):
            config = _launch_config(Geometry(size * target.compute_units, 128, self._lds_limit, size), overlap=False)
            found.append(int(call(driver.cuOccupancyMaxActiveClusters, kernel.function, config)))
        self.unload(kernel)
        return tuple(found)

    def free_memory(self) -> int:
        return int(call(driver.cuMemGetInfo)[0])

    def allocate(self, size: int) -> int:
        return int(call(driver.cuMemAlloc, max(size, 1)))

    def allocate_managed(self, size: int) -> int:
        return int(call(driver.cuMemAllocManaged, max(size, 1), driver.CUmemAttach_flags.CU_MEM_ATTACH_GLOBAL.value))

    def release(self, address: int) -> None:
        call(driver.cuMemFree, address)

    def upload(self, address: int, data: bytes) -> None:
        if data:
            call(driver.cuMemcpyHtoDAsync, address, data, len(data), self._stream)
            self.synchronize()

    def download(self, address: int, size: int) -> bytes:
        data = bytearray(size)
        if size:
            call(driver.cuMemcpyDtoHAsync, data, address, size, self._stream)
        self.synchronize()
        return bytes(data)

    def copy(self, to: int, source: int, size: int) -> None:
        call(driver.cuMemcpyDtoDAsync, to, source, size, self._stream)

    def fill(self, address: int, byte: int, size: int) -> None:
        call(driver.cuMemsetD8Async, address, byte, size, self._stream)

    def _load(self, image: bytes, symbol: str) -> _Kernel:
        try:
            module = call(driver.cuModuleLoadData, image)
        except DeviceError as error:
            if "CUDA_ERROR_INVALID_IMAGE" not in str(error):
                raise
            raise DeviceError(
                f"{error}: {symbol} may have been built by a later CUDA than the driver's, {_driver_version()}; "
                "`tuner doctor` names the compiler"
            ) from None
        function = call(driver.cuModuleGetFunction, module, symbol.encode())
        attributes = driver.CUfunction_attribute
        static = call(driver.cuFuncGetAttribute, attributes.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function)
        dynamic = attributes.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        call(driver.cuFuncSetAttribute, function, dynamic, self._lds_limit - static)
        if static == 0 and self._lds_limit > 200 << 10:
            # With one division of L1 and shared memory, a plan's kernels need not wait for each other to change it.
            call(
                driver.cuFuncSetAttribute, function, attributes.CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 100
            )
        return _Kernel(module, function)

    def load(self, binary: Binary) -> _Kernel:
        return self._load(binary.image, binary.symbol)

    def unload(self, kernel: _Kernel) -> None:
        call(driver.cuModuleUnload, kernel.module)

    def encode(self, description: TensorMap, address: int) -> bytes:
        element, *box_arguments = _box_arguments(description.dtype, description.box, description.swizzle)
        extents = [*map(driver.cuuint64_t, description.extents)]
        strides = [*map(driver.cuuint64_t, description.strides)]
        encoded = call(driver.cuTensorMapEncodeTiled, element, len(extents), address, extents, strides, *box_arguments)
        return ctypes.string_at(encoded.getPtr(), 128)

    def prepare(self, kernel: _Kernel, geometry: Geometry, arguments: bytearray) -> _Launch:
        if geometry.default_carveout:
            carveout = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT
            call(driver.cuFuncSetAttribute, kernel.function, carveout, -1)
        overlap = geometry.dependent and self.info.target.has(Capability.DEPENDENT_LAUNCH)
        return _Launch(kernel, _launch_config(geometry, overlap), arguments, self.stream)

    def record(self, enqueue: Callable[[], None]) -> _Graph:
        return _Graph(self._stream, enqueue)

    def synchronize(self) -> None:
        call(driver.cuStreamSynchronize, self._stream)

    def sensors(self) -> tuple[float | None, float | None]:
        try:
            import pynvml
        except ImportError:
            return None, None
        try:
            if self._monitor is None:
                pynvml.nvmlInit()
                self._monitor = pynvml.nvmlDeviceGetHandleByPciBusId(self.info.identity)
            clock = pynvml.nvmlDeviceGetClockInfo(self._monitor, pynvml.NVML_CLOCK_SM)
            return float(clock), pynvml.nvmlDeviceGetPowerUsage(self._monitor) / 1000
        except pynvml.NVMLError:
            return None, None
