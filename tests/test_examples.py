import json

import pytest

from tuner.cli.app import run_command
from tuner.files import shipped

EXAMPLES = sorted(path.stem for path in shipped("problem_configs").glob("*.yaml"))
OWN_TARGETS = {"cpu_f32": ["cpu"], "hopper": ["sm_90"]} | {name: [name] for name in EXAMPLES if name[:3] == "gfx"}


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_example_has_solutions_and_no_warning(name, tmp_path, capsys):
    path = tmp_path / "example.yaml"
    assert run_command(["init", str(path), "--example", name]) == 0
    for target in OWN_TARGETS.get(name, ["cpu", "sm_90", "gfx942", "gfx950"]):
        capsys.readouterr()
        assert run_command(["plan", str(path), "--target", target, "--json"]) == 0
        printed = capsys.readouterr()
        assert "no effect here" not in printed.err
        assert all(group["solutions"] for group in json.loads(printed.out)["groups"]), target


@pytest.mark.parametrize(
    ("name", "target"),
    [
        *((name, "cpu") for name in EXAMPLES if not name.startswith("gfx")),  # tests of `verify` emulate the others
        pytest.param("hopper", "sm_90", marks=pytest.mark.hopper),
    ],
)
def test_a_kernel_of_each_example_is_right(name, target, capsys):
    path = shipped("problem_configs") / f"{name}.yaml"
    assert run_command(["verify", str(path), "--target", target, "--sample", "1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["checked"]
