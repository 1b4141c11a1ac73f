import csv

import pytest

from tuner.config.reader import read_config
from tuner.model.targets import TARGETS

pytestmark = pytest.mark.shared


def test_every_real_config_gives_the_expected_counts(shared):
    with (shared / "corpus" / "expected.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert rows
    for row in rows:
        config = read_config(shared / "corpus" / "configs" / row["config"], TARGETS["gfx942"])
        groups = config.groups
        found = {
            "permutations_per_group": ",".join(str(group.permutations) for group in groups),
            "sizes_per_group": ",".join(str(len(group.sizes)) for group in groups),
            "problems": str(sum(len(problem.sizes) for group in groups for problem in group.problems)),
        }
        assert found == {key: row[key] for key in found}, row["config"]
        assert len({group.name for group in groups}) == len(groups)
        assert any("CustomKernels" in note for note in config.notes) == (row["custom_kernels"] != "0")
        assert any("retired" in note for note in config.notes) == (row["notes"] == "legacy-steps")
