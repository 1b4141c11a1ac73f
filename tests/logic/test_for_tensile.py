"""What Tensile's own reader, validator and merge need of a logic file, beyond its layout."""

from dataclasses import replace

import pytest
import yaml

from tests.export.made_up import BF16, NT, campaign, export, only, tuner


def logic_of(folder, **arguments):
    return only(export(folder, campaign({(64, 64, 1, 128): [1.0, 2.0]}, **arguments)), "3_*/*")


@pytest.mark.parametrize(("names", "written"), [((), []), (("fallback",), []), (("Device 75a0",), ["Device 75a0"])])
def test_device_names_are_pci_ids_or_none(tmp_path, names, written):
    assert yaml.safe_load(logic_of(tmp_path, target="gfx950", device_names=names).read_text())[3] == written


@pytest.mark.parametrize(
    ("target", "k", "is_1k"), [("gfx942", 16, True), ("gfx950", 32, False), ("gfx1100", 16, False)]
)
def test_the_bf16_instruction_is_marked(tmp_path, target, k, is_1k):
    path = logic_of(tmp_path, target=target, tile={"MatrixInstruction": (16, 16, k, 1, 1, 2, 2, 2, 2)})
    assert yaml.safe_load(path.read_text())[5][0]["MFMA_BF16_1K"] is is_1k


def test_a_sparse_operand_has_half_the_inputs(tmp_path):
    kind, tile = replace(NT, a=replace(BF16, sparse=True)), {"MatrixInstruction": (16, 16, 32, 1, 1, 2, 2, 2, 2)}
    solution = yaml.safe_load(logic_of(tmp_path, kind=kind, tile=tile).read_text())[5][0]
    assert [solution[f"MIInputPerThread{part}"] for part in ("", "A", "B", "Metadata")] == [8, 4, 8, 1]


def test_the_dict_form_has_defaults_and_no_file_has_aliases(tmp_path):
    plain = yaml.safe_load(logic_of(tmp_path).read_text())
    plain[4]["MirrorDimsA"] = plain[4]["MirrorDimsB"]
    (source := tmp_path / "aliased.yaml").write_text(yaml.safe_dump(plain))
    assert "*id" in source.read_text()
    for form in ("list", "dict"):
        assert tuner("merge", source, "--form", form, "-o", tmp_path / "out.yaml") == 0
        assert "*id" not in (tmp_path / "out.yaml").read_text()
    assert yaml.safe_load((tmp_path / "out.yaml").read_text())["DefaultSolution"] == {}
