"""Compilers for NVIDIA GPUs: NVRTC, else nvcc."""

from dataclasses import dataclass

from tuner.codegen.compilers.base import CommandCompiler, CompileError, Compiler, output_of
from tuner.model.architectures import Capability
from tuner.model.errors import ToolError
from tuner.model.targets import Target

# From this version NVRTC has a cache of its own, for which each compiler process would start the GPU's driver.
_CACHING_NVRTC = (12, 9)


@dataclass(frozen=True)
class Nvrtc:
    name: str
    options: tuple[str, ...]
    suffixes: tuple[str, str] = (".cu", ".cubin")

    @property
    def identity(self) -> str:
        return f"{self.name} {self.options}"

    def compile(self, source: str) -> bytes:
        return self.compile_with_log(source)[0]

    def compile_with_log(self, source: str) -> tuple[bytes, str]:
        from cuda.bindings import nvrtc

        status, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
        if status:
            raise CompileError(f"nvrtcCreateProgram: {status.name}")
        try:
            (status,) = nvrtc.nvrtcCompileProgram(program, len(self.options), [flag.encode() for flag in self.options])
            log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
            nvrtc.nvrtcGetProgramLog(program, log)
            text = log.rstrip(b"\0").decode(errors="replace")
            if status:
                raise CompileError(f"NVRTC {' '.join(self.options)}\n{text}")
            image = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
            nvrtc.nvrtcGetCUBIN(program, image)
            return bytes(image), text
        finally:
            nvrtc.nvrtcDestroyProgram(program)


def _nvrtc_version() -> tuple[int, int] | None:
    try:
        from cuda.bindings import nvrtc

        status, major, minor = nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError):
        return None
    return None if status else (major, minor)


def find_nvidia_compiler(target: Target) -> Compiler:
    architecture = f"{target.name}a" if target.has(Capability.WGMMA) else target.name
    if nvrtc := _nvrtc_version():
        options = [f"--gpu-architecture={architecture}", "--std=c++17", "--device-as-default-execution-space", "-w"]
        if nvrtc >= _CACHING_NVRTC:
            options.append("--no-cache")
        return Nvrtc(f"NVRTC {nvrtc[0]}.{nvrtc[1]}", tuple(options))
    if version := output_of(["nvcc", "--version"]):
        code = f"-gencode=arch={architecture.replace('sm', 'compute')},code={architecture}"
        step = ("-cubin", code, "-std=c++17", "-w", "kernel.cu", "-o", "kernel.cubin")
        return CommandCompiler(f"nvcc {version.splitlines()[-2]}", ("nvcc",), (step,), (".cu", ".cubin"))
    raise ToolError("neither NVRTC nor nvcc was found: install the `cuda` extra of gemm-tuner")
