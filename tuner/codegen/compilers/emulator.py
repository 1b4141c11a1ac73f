"""Compiles an AMD kernel's source for the emulator: for the host, with a call for each memory access."""

import re
from dataclasses import dataclass, replace
from functools import cache

from tuner.codegen.compilers.base import CommandCompiler, CompileError
from tuner.codegen.compilers.host import NATIVE, find_host_compiler, is_zig
from tuner.codegen.render import environment
from tuner.files import shipped
from tuner.model.canonical import digest
from tuner.model.targets import TARGETS, Target

_SYMBOL = re.compile(r'extern "C".*?\bvoid\s+(\w+)\(', re.DOTALL)
_LDS = re.compile(r"__attribute__\(\(shared\b.*?\)\) +(\w+) +(\w+)([^;\n]*);")
_MATRIX_BUILTIN = re.compile(
    r"__builtin_amdgcn_(mfma|smfmac|wmma)_(?:scale_)?(f32|f64|i32)_(\d+)x(\d+)x(\d+)_?(\w+?)(?:_1k|_w32|_w32_gfx12)?\b"
)

_FLAGS = (
    *("-std=c++17", "-O1", "-fPIC", "-w", "-fno-strict-aliasing", "-fno-exceptions", "-fno-rtti"),
    *("-fno-threadsafe-statics", "-fno-asynchronous-unwind-tables", "-fvisibility=hidden", "-U_FORTIFY_SOURCE"),
    "-fsanitize=kernel-address",
    NATIVE,  # half-precision conversions and atomics become instructions, so no compiler's library is needed
)
# Each access becomes a call, and no shadow memory is needed.
_GCC_CHECKS = ("--param=asan-instrumentation-with-call-threshold=0", "--param=asan-stack=0", "--param=asan-globals=0")
_CLANG_CHECKS = tuple(
    word
    for option in ("instrumentation-with-call-threshold", "stack", "globals", "opt-same-temp")
    for word in ("-mllvm", f"-asan-{option}=0")
)
_WRAPPED = ("--wrap=memcpy", "--wrap=memmove", "--wrap=memset")


@dataclass(frozen=True)
class MatrixBuiltin:
    """What a builtin's name says of it. The types are named as in the emulator's runtime."""

    name: str
    unit: str
    m: int
    n: int
    k: int
    a: str
    b: str
    d: str


def matrix_builtins(source: str, target: Target) -> list[MatrixBuiltin]:
    eight_bit = {"fp8": "e4m3" + "fnuz" * target.fnuz, "bf8": "e5m2" + "fnuz" * target.fnuz}
    found = {}
    for match in _MATRIX_BUILTIN.finditer(source):
        name, (unit, d, *shape, inputs) = match[0], match.groups()
        m, n, k = map(int, shape)
        types = [eight_bit.get(word, word) for word in inputs.split("_")]
        if unit == "wmma":
            unit = "wmma_rdna4" if name.endswith("gfx12") else "wmma_rdna3"
        found[name] = MatrixBuiltin(name, unit, m, n, k, types[0], types[-1], d)
    return list(found.values())


@dataclass(frozen=True)
class EmulatorCompiler:
    host: CommandCompiler
    target: Target
    identity: str
    suffixes: tuple[str, str] = (".hip", ".so")

    @property
    def name(self) -> str:
        return f"{self.host.name}, for the emulator"

    def compile(self, source: str) -> bytes:
        symbol = _SYMBOL.search(source)
        if not symbol:
            raise CompileError('the source has no extern "C" kernel')
        source = _LDS.sub(r"EMULATED_LDS(\1, \2, \3)", source)
        if re.search(r"__attribute__\(\(.*\bshared\b", source):  # it would silently become each lane's own
            raise CompileError("the emulator takes LDS only as `__attribute__((shared, ...)) TYPE NAME[SIZE];`")
        facts = {"target": self.target, "instructions": matrix_builtins(source, self.target), "symbol": symbol[1]}
        return self.host.compile(environment().get_template("emulator/kernel.cpp.j2").render(source=source, **facts))


def emulator_compiler(host: CommandCompiler, target: Target) -> EmulatorCompiler:
    flags = (*_FLAGS, *(_CLANG_CHECKS if "clang" in host.name else _GCC_CHECKS))
    steps: tuple[tuple[str, ...], ...]
    link: tuple[str, ...]
    if is_zig(host):  # `zig cc` refuses the sanitizer's flags
        link = ("ld.lld", "-shared", *_WRAPPED, "kernel.o", "-o", "kernel.so")
        steps = (("clang", *flags, "-c", "kernel.cpp", "-o", "kernel.o"), link)
    else:
        link = ("-shared", "-nostdlib", "-Wl," + ",".join(_WRAPPED), "-o", "kernel.so")
        steps = ((*flags, "kernel.cpp", *link, *(() if "clang" in host.name else ("-lgcc",))),)
    compiler = replace(host, steps=steps)
    names = environment().list_templates(filter_func=lambda name: name.startswith("emulator/"))
    templates = [(shipped("templates") / name).read_text() for name in names]
    return EmulatorCompiler(compiler, target, digest(compiler.identity, target.name, templates))


@cache
def find_emulator_compiler(target: Target) -> EmulatorCompiler:
    return emulator_compiler(find_host_compiler(TARGETS["cpu"]), target)
