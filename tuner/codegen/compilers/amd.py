"""Compilers for AMD GPUs: hipcc, else a clang that knows the target, else ziglang's."""

import shutil
from collections.abc import Iterator

from tuner.codegen.compilers.base import CommandCompiler, CompileError, output_of, zig_program
from tuner.model.errors import ToolError
from tuner.model.targets import Target

_PROBE = 'extern "C" __attribute__((global)) void probe() {}\n'


def _options(target: Target) -> Iterator[tuple[tuple[str, ...], tuple[tuple[str, ...], ...]]]:
    flags = (
        *("-nogpuinc", "-nogpulib", "--no-gpu-bundle-output", "-mcode-object-version=5", "-fuse-cuid=none"),
        *("-O3", "-std=c++17", "-fno-strict-aliasing", "-w", f"--offload-arch={target.name}", "kernel.hip"),
    )
    device_only = ("-x", "hip", "--cuda-device-only", *flags)
    if shutil.which("hipcc"):
        yield ("hipcc",), (("--genco", *flags, "-o", "kernel.co"),)
    for name in ("amdclang++", *(f"clang++-{version}" for version in range(30, 16, -1)), "clang++"):
        if shutil.which(name):
            yield (name,), ((*device_only, "-o", "kernel.co"),)
    if zig := zig_program():
        assemble = ("clang", "-target", "amdgcn-amd-amdhsa", f"-mcpu={target.name}", "-c", "kernel.s", "-o", "kernel.o")
        link = ("ld.lld", "-shared", "kernel.o", "-o", "kernel.co")
        yield zig, (("clang", *device_only, "-S", "-o", "kernel.s"), assemble, link)


def find_amd_compiler(target: Target) -> CommandCompiler:
    for program, steps in _options(target):
        version = output_of([*program, *(("clang",) if len(program) > 1 else ()), "--version"]) or program[0]
        compiler = CommandCompiler(version.splitlines()[0], program, steps, (".hip", ".co"), (("HIP_PLATFORM", "amd"),))
        try:
            compiler.compile(_PROBE)
        except CompileError:
            continue
        return compiler
    raise ToolError(
        f"no compiler here knows {target.name}: install ROCm's hipcc, or the `toolchain` extra of gemm-tuner"
    )
