"""Against logic files that hipBLASLt ships."""

import pytest
import yaml

from tests.export.made_up import campaign, export, only, tuner
from tuner.config.reader import read_config
from tuner.logic.files import read_logic
from tuner.logic.problem_type import problem_type_keys
from tuner.logic.select import select
from tuner.model.names import problem_type_name
from tuner.model.targets import TARGETS

pytestmark = pytest.mark.shared


def loaded(path):
    return yaml.load(path.read_text(), yaml.CSafeLoader)


@pytest.fixture(scope="module", params=range(4))
def shipped(request, shared):
    path = sorted((shared / "corpus/logic").glob("*.yaml"))[request.param]
    return path, loaded(path)


def test_each_listed_size_selects_its_own_solution(shipped):
    path, plain = shipped
    logic = read_logic(path)
    for size, (position, _) in plain[7]:
        found = select(logic, tuple(size[:4]))
        assert (found.solution, found.match) == (plain[5][position]["SolutionNameMin"], "exact")


def test_merging_one_with_itself_changes_no_value(shipped, tmp_path):
    path, plain = shipped
    assert tuner("merge", path, path, "-o", tmp_path / "same.yaml") == 0
    assert loaded(tmp_path / "same.yaml") == plain


def test_its_problem_type_is_written_and_named_as_tensile_does(shipped, tmp_path):
    _, plain = shipped
    group = {"BenchmarkFinalParameters": [{"ProblemSizes": [{"Exact": [8, 8, 1, 8]}]}]}
    group["BenchmarkFinalParameters"] += [{"BiasTypeArgs": ["s"]}, {"ActivationArgs": [[{"Enum": "none"}]]}]
    (tmp_path / "config.yaml").write_text(yaml.dump({"BenchmarkProblems": [[plain[4], group]]}))
    kind = read_config(tmp_path / "config.yaml", TARGETS["gfx942"]).groups[0].type
    ours = problem_type_keys(kind)
    assert {key: ours.get(key) for key in plain[4]} == plain[4]
    as_version_4 = problem_type_name(kind).replace("8N", "8").replace("Bias_SHB", "BiasSHB").replace("HA_S", "HAS")
    assert as_version_4 == shipped[0].stem.partition("_")[2]


def test_our_result_merges_into_one(shared, tmp_path, capsys):
    path = shared / "corpus/logic/aquavanjaram_Cijk_Ailk_Bjlk_BBS_BH_UserArgs.yaml"
    before = read_logic(path)
    known = before.table[0].size
    ours = only(export(tmp_path / "run", campaign({known: [1.0, 2.0], (7, 7, 1, 7): [1.0, 2.0]})), "3_*/*")
    assert tuner("merge", path, ours, "-o", tmp_path / "merged.yaml") == 0
    assert "1 known size keeps its entry" in capsys.readouterr().err
    after = read_logic(tmp_path / "merged.yaml")
    assert len(after.table) == len(before.table) + 1
    assert select(after, known).solution == select(before, known).solution
