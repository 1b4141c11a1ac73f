import csv
from dataclasses import replace

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.export.made_up import NT, campaign, contents, export, only, tuner
from tuner.logic.files import read_logic

S1, S2, S3 = (128, 128, 1, 640), (4608, 1335, 1, 640), (64, 64, 1, 64)
PATTERNS = {"scores": "2_*/*.csv", "winners": "winners.csv", "logic": "3_*/*"}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A wins S1, B wins S2, and only B has S3."""
    folder = tmp_path_factory.mktemp("runs")
    a = campaign({S2: [30.5, 40.0], S1: [10.0, 20.0]}, (32, 64), export_winner=True)
    b = campaign({S1: [15.0, 12.0], S2: [35.0, 25.25], S3: [3.0, 2.0]}, (64, 128), export_winner=True)
    return export(folder / "a", a), export(folder / "b", b)


def merged(tmp_path, name, *inputs):
    assert tuner("merge", *inputs, "-o", tmp_path / name) == 0
    return tmp_path / name


def depths(path):
    logic = read_logic(path)
    return {entry.size[:4]: logic.solutions[entry.solution].keys["DepthU"] for entry in logic.table}


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file, skipinitialspace=True))


@pytest.mark.parametrize("kind", PATTERNS)
def test_a_with_a_is_a_and_the_order_does_not_matter(runs, tmp_path, kind):
    a, b = (only(run, PATTERNS[kind]) for run in runs)
    assert merged(tmp_path, f"aa{a.suffix}", a, a).read_bytes() == a.read_bytes()
    both = merged(tmp_path, f"ab{a.suffix}", a, b)
    assert both.read_bytes() == merged(tmp_path, f"ba{a.suffix}", b, a).read_bytes() != a.read_bytes()
    assert merged(tmp_path, f"abb{a.suffix}", both, b).read_bytes() == both.read_bytes()


def test_run_folders_keep_the_faster_entry_everywhere_and_inputs_are_untouched(runs, tmp_path):
    before = [contents(run) for run in runs]
    both = merged(tmp_path, "ab", *runs)
    assert contents(both) == contents(merged(tmp_path, "ba", *reversed(runs)))
    assert [contents(run) for run in runs] == before
    assert depths(only(both, "3_*/*")) == {S1: 32, S2: 128, S3: 128}
    assert [row["time_us"] for row in rows(both / "winners.csv")] == ["2", "10", "25.25"]
    table = rows(only(both, "2_*/*.csv"))
    names = list(table[0])[16:]
    assert [row["WinnerTimeUS"] for row in table] == ["2", "10", "25.25"]
    assert all(names[int(row["WinnerIdx"])] == row["WinnerName"] for row in table)
    assert table[1][next(name for name in names if "x64_" in name)] == "1398.1"  # the better of 20 and 15 us
    listed = yaml.safe_load(only(both, "2_*/*.yaml").read_text())
    assert [one["SolutionNameMin"] for one in listed[4:]] == names


def test_force_lets_the_later_input_win(runs, tmp_path):
    forced = merged(tmp_path, "forced", *runs, "--force")
    assert depths(only(forced, "3_*/*"))[S1] == 128
    assert rows(forced / "winners.csv")[1]["time_us"] == rows(only(forced, "2_*/*.csv"))[1]["WinnerTimeUS"] == "12"


def test_an_input_is_never_the_output(runs, capsys):
    logic = only(runs[0], "3_*/*")
    for inputs, out in (([logic], logic), ([logic], logic.parent), (runs, runs[1])):
        assert tuner("merge", *inputs, "-o", out) == 2
        assert "inputs are never changed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "pattern", "message"),
    [
        ({"target": "gfx90a"}, "3_*/*", "one is for gfx942 and the other for gfx90a"),
        ({"kind": replace(NT, use_beta=False)}, "3_*/*", "UseBeta"),
        ({"kind": replace(NT, use_beta=False)}, "2_*/*.csv", "different problem types"),
        ({"per_compute_unit": True}, "2_*/*.csv", "cannot be compared"),
        ({"device": "MI325X"}, None, "MI325X"),
    ],
)
def test_what_cannot_be_one_file_is_refused_and_nothing_is_written(runs, tmp_path, capsys, change, pattern, message):
    other = export(tmp_path / "other", campaign({S1: [1.0, 2.0]}, **change))
    inputs = [only(run, pattern) if pattern else run for run in (runs[0], other)]
    assert tuner("merge", *inputs, "-o", tmp_path / f"out{inputs[0].suffix}") == 2
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [other]


def test_into_a_folder_each_problem_type_gets_its_own_file(runs, tmp_path):
    other = export(tmp_path / "other", campaign({S1: [1.0, 2.0]}, kind=replace(NT, use_beta=False)))
    out = merged(tmp_path, "out", *(run / "3_LibraryLogic" for run in (*runs, other)))
    assert sorted(len(read_logic(path).table) for path in out.iterdir()) == [1, 3]


@pytest.mark.parametrize("change", [{"device": "MI325X"}, {"per_compute_unit": True}])
def test_scores_of_another_device_or_unit_are_not_compared(runs, tmp_path, capsys, change):
    other = export(tmp_path / "other", campaign({S1: [9e-3, 1e-3], S3: [2.0, 1.0]}, **change))
    out = merged(tmp_path, "out.yaml", only(runs[0], "3_*/*"), only(other, "3_*/*"))
    assert depths(out) == {S1: 32, S2: 32, S3: 64}
    assert "1 known size keeps its entry" in capsys.readouterr().err


def as_spreadsheet(source, target, delimiter, encoding):
    """With a title, empty rows and columns, long numbers rounded, and the delimiter's usual decimal mark."""

    def shown(cell):
        if cell.isdigit() and len(cell) > 8:
            cell = f"{int(cell):.2E}"
        return cell.replace(".", ",") if delimiter == ";" and cell[:1].isdigit() else cell

    with source.open(newline="") as given, target.open("w", newline="", encoding=encoding) as file:
        table = [[*map(shown, row), ""] for row in csv.reader(given, skipinitialspace=True)]
        csv.writer(file, delimiter=delimiter).writerows([["Results"], [], *table, ["", ""]])
    return target


@pytest.mark.parametrize("kind", ["scores", "winners"])
@pytest.mark.parametrize(("delimiter", "encoding"), [(",", "utf-8-sig"), (";", "utf-8"), ("\t", "utf-16")])
def test_a_csv_that_went_through_a_spreadsheet_merges_as_it_was(runs, tmp_path, kind, delimiter, encoding):
    a, b = (only(run, PATTERNS[kind]) for run in runs)
    saved = as_spreadsheet(a, tmp_path / "saved.csv", delimiter, encoding)
    assert merged(tmp_path, "one.csv", saved, b).read_text() == merged(tmp_path, "two.csv", a, b).read_text()


def test_a_name_that_is_a_formula_stays_text_through_any_number_of_merges(tmp_path):
    (tmp_path / "in.csv").write_text(
        'GFlops, SizeI, SizeJ, SizeK, LDD, LDC, LDA, LDB, TotalFlops, "=SUM(1,2)"\n0, 1, 1, 1, 1, 1, 1, 1, 2, -1\n'
    )
    once = merged(tmp_path, "once.csv", tmp_path / "in.csv")
    assert rows(once)[0]["'=SUM(1,2)"] == "-1"
    assert merged(tmp_path, "twice.csv", once, tmp_path / "in.csv").read_text() == once.read_text()


def test_what_a_user_added_is_never_taken_for_a_result(runs, tmp_path, capsys):
    scores, winners = (only(runs[0], PATTERNS[kind]) for kind in ("scores", "winners"))
    head, *lines = scores.read_text().splitlines()
    (tmp_path / "s.csv").write_text("\n".join([f"{head}, Speed up", *(f"{line}, 9e9" for line in lines)]))
    assert merged(tmp_path, "out.csv", tmp_path / "s.csv").read_text() == scores.read_text()
    assert "'Speed up' is no solution" in capsys.readouterr().err
    (tmp_path / "w.csv").write_text(winners.read_text() + "Total,1,1,1,1,,,,,40.5\n")
    assert tuner("merge", tmp_path / "w.csv", "-o", tmp_path / "out.csv") == 2
    assert "w.csv:4" in capsys.readouterr().err


CELLS = st.sampled_from(["", "-1", "1e999", "nan", "9" * 400, "1,5", "x", '"', "\0", "\n", ",", "SizeI", "0.5", "m"])


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(["scores", "winners"]), st.lists(st.tuples(st.integers(0, 80), CELLS | st.text()), max_size=4))
def test_a_damaged_csv_is_merged_or_refused_and_never_a_traceback(runs, tmp_path_factory, kind, edits):
    source, folder = only(runs[0], PATTERNS[kind]), tmp_path_factory.getbasetemp()
    cells = source.read_text().split(",")
    for at, cell in edits:
        cells[at % len(cells)] = cell
    (folder / "damaged.csv").write_text(",".join(cells))
    assert tuner("merge", folder / "damaged.csv", source, "-o", folder / "merged.csv") in (0, 2)
