"""Asks the drivers themselves, so that a GPU is seen even where its bindings are missing.

Only the standard library is used: the Makefile runs this before anything is installed.
"""

import ctypes
import os
import re
import shutil
from pathlib import Path


def nvidia_gpus() -> int:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int(0)
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value


def rocm_folder() -> Path:
    return Path(os.environ.get("ROCM_PATH") or "/opt/rocm")


def rocm_library(name: str) -> ctypes.CDLL | None:
    """From `$ROCM_PATH` if that is set, else from the loader's path, else from /opt/rocm."""
    installed = str(rocm_folder() / "lib" / name)
    for path in (installed, name) if os.environ.get("ROCM_PATH") else (name, installed):
        try:
            return ctypes.CDLL(path)
        except OSError:
            continue
    return None


def amd_gpus() -> int:
    """Those that ROCm's runtime offers."""
    runtime, count = rocm_library("libamdhip64.so"), ctypes.c_int(0)
    return 0 if runtime is None or runtime.hipGetDeviceCount(ctypes.byref(count)) else count.value


def amd_hardware(root: Path = Path("/")) -> list[str]:
    """The architectures of the GPUs that the kernel's driver offers, whether or not ROCm is installed."""
    found = []
    nodes = sorted(root.glob("sys/class/kfd/kfd/topology/nodes/*/properties")) if (root / "dev/kfd").exists() else []
    for node in nodes:
        try:
            match = re.search(r"^gfx_target_version (\d+)$", node.read_text(), re.MULTILINE)
        except OSError:  # a container may see only some
            continue
        if match and (version := int(match[1])):
            found.append(f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}")
    return found


def wanted_extras() -> list[str]:
    """The extras that tuning on this machine needs."""
    if nvidia_gpus():
        return ["cuda"]
    if amd_gpus():
        return ["hip"] if shutil.which("hipcc") or (rocm_folder() / "bin/hipcc").exists() else ["hip", "toolchain"]
    return [] if any(map(shutil.which, ("c++", "g++", "clang++"))) else ["toolchain"]
