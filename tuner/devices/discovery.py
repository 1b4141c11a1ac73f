"""Which hardware is here, and opening it."""

import ctypes
import importlib.util
from collections.abc import Mapping
from dataclasses import dataclass

from tuner.devices.protocol import Device
from tuner.model.errors import ToolError
from tuner.model.launch import Binary
from tuner.model.specs.base import KernelSpec
from tuner.model.specs.cpu import ThreadPoolSpec
from tuner.model.targets import Target, target_named


@dataclass(frozen=True)
class Choice:
    target: Target
    reason: str
    model: str = ""  # of the device, where one was looked at


def nvidia_gpus() -> int:
    """Asks the driver itself, so that a GPU is seen even where its bindings are missing."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int(0)
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value


def _open_cuda(index: int) -> Device:
    if not (importlib.util.find_spec("cuda") and importlib.util.find_spec("cuda.bindings")):
        raise ToolError("an NVIDIA GPU is present, but not its bindings: install the `cuda` extra of gemm-tuner")
    from tuner.devices.cuda import CudaDevice

    return CudaDevice(index)


def choose_target(name: str, index: int = 0, need_device: bool = True) -> Choice:
    """Resolves `--target`. Without `need_device`, a named GPU target is taken from the table."""
    from tuner.devices.cpu import describe_cpu

    if name == "cpu" or (name == "auto" and not nvidia_gpus()):
        info = describe_cpu()
        return Choice(
            info.target, info.model if name == "cpu" else f"no AMD or NVIDIA GPU was found; {info.model}", info.model
        )
    if name != "auto" and not need_device:
        return Choice(target_named(name), "as asked")
    if name != "auto" and not (target_named(name).dialect == "cuda" and nvidia_gpus()):
        raise ToolError(f"no {name} GPU was found; `tuner plan`, `build` and `verify` need none")
    info = _open_cuda(index).info
    if name != "auto" and target_named(name).name != info.target.name:
        raise ToolError(f"device {index} is {info.target.name} ({info.model}), not {name}")
    return Choice(info.target, f"device {index} is {info.model}", info.model)


def device_specs(target: Target) -> tuple[KernelSpec, ...]:
    """What must be built before the device can open."""
    return (ThreadPoolSpec(),) if target.dialect == "host" else ()


def open_device(target: Target, index: int, binaries: Mapping[KernelSpec, Binary]) -> Device:
    if target.dialect == "cuda":
        return _open_cuda(index)
    from tuner.devices.cpu import CpuDevice

    return CpuDevice(binaries[ThreadPoolSpec()])
