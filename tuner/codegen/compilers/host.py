"""The C++ compiler for this machine's processor."""

import os
import platform
import shlex

from tuner.codegen.compilers.base import CommandCompiler, output_of, zig_program
from tuner.model.canonical import digest
from tuner.model.errors import ToolError
from tuner.model.targets import Target

_NATIVE = "-march=native" if platform.machine() in ("x86_64", "AMD64") else "-mcpu=native"
_FLAGS = (
    *("-std=c++17", "-O3", _NATIVE, "-ffp-contract=fast", "-fno-math-errno", "-fno-trapping-math"),
    *("-fno-strict-aliasing", "-fwrapv", "-fno-exceptions", "-fno-rtti", "-fvisibility=hidden", "-w"),
    *("-shared", "-fPIC", "-pthread"),
)


def find_host_compiler(target: Target) -> CommandCompiler:
    programs = [tuple(shlex.split(name)) for name in (os.environ.get("CXX"), "c++", "g++", "clang++") if name]
    if zig := zig_program():
        programs.append((*zig, "cc"))  # `zig c++` would first build a C++ library, which no kernel needs
    for program in programs:
        version = output_of([*program, "--version"])
        macros = version and output_of([*program, "-x", "c++", _NATIVE, "-dM", "-E", "-"])
        if version and macros:
            step = ("-x", "c++", "kernel.cpp", *_FLAGS, "-o", "kernel.so")
            machine = digest(sorted(macros.splitlines()))
            return CommandCompiler(version.splitlines()[0], program, (step,), (".cpp", ".so"), machine=machine)
    raise ToolError("no C++ compiler was found: install g++ or clang++, or the `toolchain` extra of gemm-tuner")
