import csv
import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from tuner.cli.app import run_command
from tuner.codegen import prebuilt
from tuner.codegen.compilers import find_compiler
from tuner.codegen.compilers.base import CompileError
from tuner.codegen.render import render
from tuner.codegen.resources import Resources, disagreement, occupancy, read_resources
from tuner.config.reader import read_config
from tuner.families.registry import estimate_us
from tuner.model.errors import InputError, ToolError
from tuner.model.specs.harness import HARNESS_SPECS
from tuner.model.targets import TARGETS
from tuner.space.auto import auto_candidates

GFX942, SPEC = TARGETS["gfx942"], HARNESS_SPECS[0]
EXAMPLE = Path(__file__).parents[2] / "problem_configs" / "gfx942.yaml"
llvm = pytest.mark.skipif(not shutil.which("llvm-objdump-22"), reason="needs llvm-22")


def tool(*words):
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def built(config, out, target="gfx942"):
    assert run_command(["build", str(config), str(out), "--target", target, "--sample", "1"]) == 0
    with (out / "kernels" / target / "kernels.csv").open(newline="") as stream:
        return [row | {"path": out / "kernels" / target / row["file"]} for row in csv.DictReader(stream)]


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    out = tmp_path_factory.mktemp("built")
    return out, built(EXAMPLE, out)


@llvm
@pytest.mark.shared
@pytest.mark.amd_compiler
def test_the_reference_config_builds_to_the_instructions_that_it_names(shared, tmp_path, capsys):
    rows = [row for row in built(shared / "corpus/configs/recent/seed_fp8bf8nss.yaml", tmp_path) if row["group"]]
    shown = capsys.readouterr().out
    assert len(rows) == 2
    for row in rows:
        used = set(re.findall(r"v_mfma\w+", tool("llvm-objdump-22", "-d", f"{row['path']}.co")))
        shape = "16x16x32" if "MI16x16" in row["solution"] else "32x32x16"
        # With SourceSwap, B is the instruction's first operand.
        assert used in ({f"v_mfma_f32_{shape}_fp8_bf8"}, {f"v_mfma_f32_{shape}_bf8_fp8"})
        assert re.search(rf"{row['vgprs']} .* {row['lds_bytes']} .* {row['solution']}", shown)


@llvm
@pytest.mark.amd_compiler
def test_the_table_says_what_llvm_reads_from_the_notes(example):
    for row in example[1]:
        notes = dict(re.findall(r"\.(\w+): +(\d+)$", tool("llvm-readelf-22", "--notes", f"{row['path']}.co"), re.M))
        assert int(row["vgprs"]) + int(row["agprs"]) == int(notes["vgpr_count"])
        names = {"sgprs": "sgpr_count", "lds_bytes": "group_segment_fixed_size", "spills": "vgpr_spill_count"}
        assert {ours: row[ours] for ours in names} == {ours: notes[theirs] for ours, theirs in names.items()}


@pytest.mark.nvidia_compiler
def test_a_cubin_gives_what_ptxas_reports():
    target = TARGETS["sm_90"]
    compiler = find_compiler(target)
    if not hasattr(compiler, "compile_with_log"):
        pytest.skip("needs NVRTC")
    verbose = replace(compiler, options=(*compiler.options, "--ptxas-options=-v"))
    image, log = verbose.compile_with_log(render(SPEC, target))
    used = read_resources(image, SPEC, target)
    assert f"Used {used.vgprs} registers" in log
    assert f" {used.scratch_bytes} bytes stack frame" in log
    assert disagreement(used, SPEC, target) == ""


@pytest.mark.parametrize(
    "target",
    [
        pytest.param(n, marks=getattr(pytest.mark, f"{m}_compiler"))
        for n, m in (("gfx1201", "amd"), ("sm_90", "nvidia"))
    ],
)
def test_arguments_that_differ_from_the_hosts_are_found(target):
    target = TARGETS[target]
    source = render(SPEC, target).replace(
        f"{SPEC.arguments.name} args) {{", f"{SPEC.arguments.name} args, i64 more) {{"
    )
    used = read_resources(find_compiler(target).compile(source), SPEC, target)
    assert f"the host packs {SPEC.arguments.size} bytes" in disagreement(used, SPEC, target)
    with pytest.raises(ToolError, match="cannot be read"):
        read_resources(b"__CLANG_OFFLOAD_BUNDLE__", SPEC, target)


@pytest.mark.parametrize(
    ("target", "registers", "lds_kib", "waves"),
    [("gfx942", 128, 0, 4), ("gfx942", 129, 0, 3), ("gfx942", 40, 32, 2), ("gfx1100", 96, 0, 16), ("sm_90", 128, 0, 4)],
)
def test_occupancy_of_256_threads(target, registers, lds_kib, waves):
    used = Resources(registers, 0, 0, lds_kib << 10, 0, 0, (), TARGETS[target].wave)
    assert occupancy(used, SPEC, TARGETS[target]) == waves


def test_with_nothing_valid_it_exits_2_with_the_rule_and_a_remedy(tmp_path, capsys):
    config = tmp_path / "deep.yaml"
    config.write_text(EXAMPLE.read_text().replace("DepthU: [32, 64]", "DepthU: [512]"))
    assert run_command(["build", str(config), str(tmp_path / "out"), "--target", "gfx942"]) == 2
    assert re.search(r"lds\w*: \d+ \(for example, .*would pass", capsys.readouterr().err)
    assert not (tmp_path / "out").exists()


@pytest.mark.amd_compiler
def test_a_folder_gives_only_intact_binaries_of_the_same_source(example, tmp_path, monkeypatch):
    out = shutil.copytree(example[0], tmp_path / "copy")
    path = out / "kernels/gfx942" / example[1][0]["file"]
    source, image = path.with_suffix(".hip").read_text(), path.with_suffix(".co").read_bytes()
    monkeypatch.setattr(prebuilt, "find_compiler", lambda target: find_compiler(TARGETS["cpu"]))
    compiler = prebuilt.compiler_for(GFX942, out)
    assert (compiler.identity, compiler.compile(source)) == (find_compiler(GFX942).identity, image)
    with pytest.raises(CompileError, match=r"not in .* run `tuner build` again"):
        compiler.compile(source + "\n")
    path.with_suffix(".co").write_bytes(image[:-1])
    with pytest.raises(CompileError, match="damaged in"):
        compiler.compile(source)
    monkeypatch.undo()  # where the same compiler is at hand, it fills the gap
    assert compiler.compile(source) == image


@pytest.mark.parametrize(
    ("text", "complaint"), [("{", "damaged"), ("[]", "damaged"), (json.dumps({"version": 2}), "a later gemm-tuner")]
)
def test_a_manifest_that_cannot_be_read_is_named(tmp_path, text, complaint):
    (folder := prebuilt.kernel_folder(tmp_path, GFX942)).mkdir(parents=True)
    (folder / "manifest.json").write_text(text)
    with pytest.raises(InputError, match=complaint):
        prebuilt.compiler_for(GFX942, tmp_path)


AUTOMATIC = """
BenchmarkProblems:
  - - {OperationType: GEMM, DataType: B, DestDataType: B, ComputeDataType: S, HighPrecisionAccumulate: true,
       TransposeA: true, TransposeB: false, Batched: true}
    - ForkParameters: auto
      BenchmarkFinalParameters:
        - ProblemSizes: [{Exact: [8192, 8192, 1, 8192]}]
"""


@llvm
@pytest.mark.amd_compiler
def test_a_sample_of_an_automatic_space_is_its_best_and_shows_static_counts(tmp_path, capsys):
    (config := tmp_path / "auto.yaml").write_text(AUTOMATIC)
    target = TARGETS["gfx950"]
    (row,) = (row for row in built(config, tmp_path / "out", target.name) if row["group"])
    (group,) = read_config(config, target).groups
    (problem,) = group.problems
    best = min(auto_candidates(group, problem, target), key=lambda one: estimate_us(one, problem, target))
    assert row["solution"] == best.short_name
    spec = best.spec
    assert int(row["loop_matrix"]) == spec.wave_tile[0] * spec.wave_tile[1] * spec.depth // spec.instruction.k
    assert re.search(r"gap\*.*Static counts", capsys.readouterr().out, re.DOTALL)
