import ctypes
import shutil
from pathlib import Path

import pytest

from tuner.cli.app import run_command
from tuner.codegen.cache import KernelCache
from tuner.codegen.compilers import amd, find_compiler, host
from tuner.codegen.compilers.base import CommandCompiler, CompileError, PassedOver, output_of, zig_program
from tuner.codegen.render import render
from tuner.codegen.resources import disagreement, read_resources
from tuner.devices.cpu import load_library
from tuner.model.errors import ToolError
from tuner.model.launch import Binary
from tuner.model.specs.harness import HARNESS_SPECS
from tuner.model.targets import TARGETS

GFX942, CPU, SPEC = TARGETS["gfx942"], TARGETS["cpu"], HARNESS_SPECS[0]
debian_hipcc = pytest.mark.skipif(
    not (shutil.which("hipcc") and shutil.which("clang++-22") and Path("/usr/bin/hipcc").exists())
    or "HIP version: 5.2" not in (output_of(["hipcc", "--version"], [("HIP_PLATFORM", "amd")]) or ""),
    reason="needs Debian 12's hipcc and clang-22",
)
ziglang = pytest.mark.skipif(not zig_program(), reason="needs ziglang")


@pytest.fixture
def bare(monkeypatch, tmp_path):
    """A machine with no compiler on its path."""
    for name in ("PATH", "ROCM_PATH"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.delenv("CXX", raising=False)
    return tmp_path


def builds_a_code_object(compiler):
    image = compiler.compile(source := render(SPEC, GFX942))
    return not disagreement(read_resources(image, SPEC, GFX942), SPEC, GFX942) and compiler.compile(source) == image


@debian_hipcc
def test_a_hipcc_too_old_for_the_target_is_passed_over_with_a_reason(capsys):
    assert run_command(["doctor", "--target", "gfx942"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert any("hipcc was passed over: it cannot build for gfx942 (invalid target ID" in line for line in lines)
    assert "built by clang++-" in lines[-1]
    assert "it lacks" in next(amd.amd_compilers(TARGETS["gfx90a"])).reason


@debian_hipcc
def test_a_hipcc_that_knows_the_target_comes_first(tmp_path, monkeypatch):
    for name in ("clang", "clang++"):
        for link in (name, f"{name}-15"):
            (tmp_path / link).symlink_to(Path(shutil.which("clang++-22")).resolve().with_name(name))
    monkeypatch.setenv("HIP_CLANG_PATH", str(tmp_path))
    compiler = amd.find_amd_compiler(GFX942)
    assert compiler.name.startswith("hipcc (HIP version: 5.2")
    assert builds_a_code_object(compiler)


@ziglang
def test_ziglang_serves_amd_where_nothing_else_is(bare):
    compiler = amd.find_amd_compiler(GFX942)
    assert compiler.name.startswith("ziglang")
    assert builds_a_code_object(compiler)


@ziglang
def test_ziglang_serves_the_host_where_nothing_else_is(bare, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    broken, zig = host.host_compilers()
    assert broken == PassedOver("no-such-compiler", "it does not run")
    image = zig.compile(
        'extern "C" __attribute__((visibility("default"))) int cube(int x) { return __builtin_pow(x, 3); }'
    )
    assert load_library(Binary("", "cube", SPEC.arguments, image)).cube(ctypes.c_int(4)) == 64


def test_with_no_usable_compiler_the_error_gives_the_fix_and_the_reasons(bare, monkeypatch):
    for module in (amd, host):
        monkeypatch.setattr(module, "zig_program", lambda: None)
    (bare / "hipcc").write_text("#!/bin/sh\necho 'clang: error: unknown processor' >&2; exit 1\n")
    (bare / "hipcc").chmod(0o755)
    with pytest.raises(ToolError, match=r"`toolchain` extra.*\n  hipcc was passed over: .*unknown processor"):
        amd.find_amd_compiler(GFX942)
    with pytest.raises(ToolError, match=r"install g\+\+ or clang"):
        host.find_host_compiler.__wrapped__(CPU)


def test_a_compile_error_carries_the_compilers_words():
    with pytest.raises(CompileError, match="no_such_name"):
        find_compiler(CPU).compile("int x = no_such_name;")
    with pytest.raises(CompileError, match="No such file"):
        CommandCompiler("gone", ("/no/such/compiler",), ((),), (".c", ".o")).compile("")


def test_a_damaged_cache_entry_counts_as_absent(tmp_path):
    cache = KernelCache(tmp_path)
    cache.put("abcdef", b"image")
    assert cache.get("abcdef") == b"image"
    (entry,) = tmp_path.rglob("*.bin")
    entry.write_bytes(entry.read_bytes()[:-1])
    assert cache.get("abcdef") is None
