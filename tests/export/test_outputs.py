import csv
import json
from dataclasses import replace

import pytest
import yaml

from tests.export.made_up import NT, campaign, contents, export, only, tuner
from tuner.logic.files import read_logic
from tuner.model.activations import Activation
from tuner.model.dtypes import DataType
from tuner.model.errors import InputError
from tuner.model.measurement import Status
from tuner.model.problem import Problem, Size

SMALL, LARGE = (128, 128, 1, 640), (256, 128, 2, 64)
TIMES = {SMALL: [10.0, Status.WRONG], LARGE: [8.0, 4.0]}
NAME = "Cijk_Ailk_Bjlk_BBS_BH_UserArgs"
HEAD = "GFlops, SizeI, SizeJ, SizeK, SizeL, LDD, LDC, LDA, LDB, TotalFlops"


def lines(folder):
    return only(folder, "2_BenchmarkData/*.csv").read_text().splitlines()


def test_the_folders_are_tensiles(tmp_path):
    written = contents(export(tmp_path, campaign(TIMES)))
    for suffix in ("csv", "yaml"):
        original = written[f"1_BenchmarkProblems/{NAME}_00/Data/00_Final.{suffix}"]
        assert written[f"2_BenchmarkData/{NAME}_00.{suffix}"] == original
    assert f"3_LibraryLogic/aquavanjaram_{NAME}.yaml" in written
    assert sum("/00_Final/source/" in name for name in written) == 2


def test_the_csv_has_an_index_sizes_and_a_score_for_each_solution(tmp_path):
    made = campaign(TIMES)
    first, second = (candidate.name for candidate in made.groups[0].candidates)
    assert lines(export(tmp_path, made)) == [
        f"{HEAD}, {first}, {second}",
        "0, 128, 128, 1, 640, 128, 128, 128, 128, 20971520, 2097.15, -1",
        "1, 256, 128, 2, 64, 256, 256, 256, 128, 8388608, 1048.58, 2097.15",
    ]


def test_winner_columns_stand_where_tensiles_reader_takes_them(tmp_path):
    made = campaign(TIMES | {(8, 8, 1, 8): [Status.SKIPPED, None]}, export_winner=True)
    head, _, won, lost = (line.split(", ") for line in lines(export(tmp_path, made)))
    assert only(tmp_path, "2_BenchmarkData/*.csv").stem == f"{NAME}_00_CSVWinner"
    assert head[10:16] == ["TilesPerCu", "TotalGranularity", "WinnerGFlops", "WinnerTimeUS", "WinnerIdx", "WinnerName"]
    assert won[10:16] == [f"{16 / 304:g}", f"{16 / 304:g}", "2097.15", "4", "1", head[17]]
    assert lost[14:] == ["-1", "", "-1", "0"]


@pytest.mark.parametrize(("merged", "indices"), [(False, "01010101"), (True, "01")])
def test_repeats_and_flushes_are_rows_unless_they_are_merged(tmp_path, merged, indices):
    export(tmp_path, campaign(TIMES, flushes=(False, True), repeats=2, merge_same_problem=merged))
    assert "".join(line[0] for line in lines(tmp_path)[1:]) == indices


@pytest.mark.parametrize(("final_us", "scores"), [(12.5, "1677.72, 1525.2"), (8.0, "2621.44, 1906.5")])
def test_a_slower_final_does_not_make_a_loser_look_best(tmp_path, final_us, scores):
    made = campaign({SMALL: [10.0, 11.0]})
    result = made.groups[0].problems[0]
    result = replace(result, standing=replace(result.standing, finals={0: replace(result.best, time_us=final_us)}))
    export(tmp_path, replace(made, groups=(replace(made.groups[0], problems=(result,)),)))
    assert lines(tmp_path)[1].endswith(scores)


def test_without_a_batch_there_is_no_size_l(tmp_path):
    export(tmp_path, campaign({SMALL: [10.0, 20.0]}, kind=replace(NT, batched=False)))
    assert lines(tmp_path)[0].startswith("GFlops, SizeI, SizeJ, SizeK, LDD")
    assert read_logic(only(tmp_path, "3_*/*")).table[0].size == (128, 128, 640, 128, 128, 128, 128)


def test_cu_efficiency_divides_by_the_units_in_use(tmp_path):
    export(tmp_path, campaign({SMALL: [10.0, 20.0]}, per_compute_unit=True))
    head, row = lines(tmp_path)
    assert head.startswith("GFlopsPerCU, ") and row.endswith("524.288, 262.144")  # four tiles
    assert read_logic(only(tmp_path, "3_*/*")).metric == "CUEfficiency"


def test_variants_repeat_the_size_and_the_logic_keeps_the_best(tmp_path):
    kind = replace(NT, bias=1, bias_types=(DataType.F32, DataType.BF16), activation_set="all")
    first, second = (Problem(kind, Size(*SMALL), bias, Activation.RELU) for bias in kind.bias_types)
    export(tmp_path, campaign({first: [10.0, 20.0], second: [20.0, 5.0]}, kind=kind))
    listed = yaml.safe_load(only(tmp_path, "2_*/*.yaml").read_text())
    assert listed[1:4] == [
        {"ProblemSizes": [{"Exact": [*SMALL, 128, 128, 128, 128]}]},
        {"BiasTypeArgs": [[0, 7]]},
        {"ActivationArgs": [[{"Enum": "Relu"}]]},
    ]
    assert [one["SolutionNameMin"] for one in listed[4:]] == lines(tmp_path)[0].split(", ")[10:]
    logic = read_logic(only(tmp_path, "3_*/*"))
    assert [(entry.score, logic.solutions[entry.solution].keys["DepthU"]) for entry in logic.table] == [(4194.3, 64)]


def test_a_logic_solution_has_what_tensiles_reader_and_merge_need(tmp_path):
    logic = yaml.safe_load(only(export(tmp_path, campaign(TIMES)), "3_*/*").read_text())
    assert logic[1:3] + logic[8:] == ["aquavanjaram", "gfx942", None, None, "DeviceEfficiency", "Equality"]
    solution = logic[5][0]
    wanted = {
        "CustomKernelName": "", "KernelLanguage": "Assembly", "DepthU": 32, "MatrixInstruction": [16, 16, 16, 1],
        "MIBlock": [16, 16, 16, 1, 1, 1], "MIWaveGroup": [2, 2], "MIWaveTile": [2, 2], "MIInputPerThread": 4,
        "WorkGroup": [32, 8, 1], "ISA": [9, 4, 2], "SolutionIndex": 0, "ProblemType": logic[4], "ScheduleIterAlg": 1,
    }  # fmt: skip
    assert {key: solution[key] for key in wanted} == wanted
    assert {"SolutionNameMin", "StaggerUMapping", "StaggerUStride"} <= solution.keys()
    own = solution["GemmTuner"]
    assert (own["Version"], own["Family"], own["Unit"], own["OutsideTensileRanges"]) == (1, "tiled", "GFlops", [])


def test_a_solution_outside_tensiles_ranges_is_marked(tmp_path):
    tile = {"MatrixInstruction": (64, 128, 16, 1, 1, 1, 1, 2, 1), "Stages": 3}
    export(tmp_path, campaign({SMALL: [1.0]}, [64], target="sm_90", tile=tile))
    keys = read_logic(only(tmp_path, "3_*/*")).solutions[0].keys
    assert {"MatrixInstruction", "Stages"} <= set(keys["GemmTuner"]["OutsideTensileRanges"])
    assert keys["GemmTuner"]["Parameters"]["Stages"] == 3 and "Stages" not in keys


def test_other_formats(tmp_path):
    export(tmp_path, campaign(TIMES, logic_format="json", library_format="msgpack", library_type="GridBased"))
    assert read_logic(only(tmp_path, "3_*/*.json")).library_type == "GridBased"
    assert only(tmp_path, "4_*/library/*").name == "manifest.msgpack"


def test_a_later_campaign_removes_stale_outputs_and_nothing_else(tmp_path):
    out, precious = export(tmp_path / "out", campaign(TIMES, export_winner=True)), tmp_path / "precious"
    for path in (precious, out / "3_LibraryLogic/mine.yaml", out / "results.sqlite"):
        path.write_text("mine")
    index = json.loads((out / "outputs.json").read_text())
    index["files"] += ["../precious", "3_LibraryLogic/../results.sqlite", str(precious)]
    (out / "outputs.json").write_text(json.dumps(index))
    later = campaign(TIMES, kind=replace(NT, use_beta=False))
    kept = {"3_LibraryLogic/mine.yaml": b"mine", "results.sqlite": b"mine"}
    assert contents(export(out, later)) == contents(export(tmp_path / "fresh", later)) | kept
    assert precious.exists() and len(list(out.glob("1_BenchmarkProblems/*"))) == 1


@pytest.mark.parametrize("text", ["../../up", "/tmp/x", "=1+1", 'a", b\n: [', "\0", "x" * 400])
def test_users_text_stays_text_and_inside_the_folder(tmp_path, text):
    out = export(tmp_path / "a/b", campaign(TIMES, device=text + "!", schedule_name=text, device_names=(text,)))
    assert all(name.startswith("a/b/") for name in contents(tmp_path))
    logic = read_logic(only(out, "3_LibraryLogic/*"))
    assert (logic.schedule_name, logic.device_names) == (text, [text])
    with (out / "winners.csv").open(newline="") as file:
        assert {row["device"] for row in csv.DictReader(file)} == {"'" * text.startswith("=") + text + "!"}


def test_a_scaled_time_is_named_so_beside_the_one_that_was_measured(tmp_path):
    made = campaign({(64, 64, 1, 64): [10.0, 10.5, 11.5]}, depths=(16, 32, 64))
    (result,) = made.groups[0].problems
    finals = {n: replace(result.measurements[n], time_us=us) for n, us in ((0, 12.0), (1, 12.1))}
    result = replace(result, standing=replace(result.standing, finals=finals))
    export(tmp_path, replace(made, groups=(replace(made.groups[0], problems=(result,)),)))
    with (tmp_path / "measurements.csv").open() as file:
        rows = [(row["screening_us"], row["compared_us"], row["compared_is"]) for row in csv.DictReader(file)]
    assert rows == [
        ("10", "12", "measured in the final"),
        ("10.5", "12.1", "relative to the winner in the final"),
        ("11.5", "13.8", "scaled"),
    ]


def test_a_folder_of_a_later_format_is_neither_merged_nor_written(tmp_path, capsys):
    made = campaign({(64, 64, 1, 64): [1.0, 2.0]})
    (export(tmp_path / "run", made) / "outputs.json").write_text('{"format": 2, "files": []}')
    assert tuner("merge", tmp_path / "run", "-o", tmp_path / "merged") == 2
    assert "has format 2, and this release reads up to 1" in capsys.readouterr().err
    with pytest.raises(InputError, match="upgrade"):
        export(tmp_path / "run", made)
