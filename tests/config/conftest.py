import pytest

from tuner.config.reader import read_config
from tuner.model.targets import TARGETS

TEMPLATE = """\
GlobalParameters: {{{settings}}}
BenchmarkProblems:
  - - {{{kind}}}
    - ForkParameters: [{forks}]
      BenchmarkFinalParameters: [ProblemSizes: [{sizes}], {final}]
"""


@pytest.fixture
def read_text(tmp_path):
    def read(text, target="gfx942", overrides=(), name="config.yaml", **options):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_config(path, TARGETS[target], overrides, **options)

    return read


@pytest.fixture
def read(read_text):
    """A config of one group: its settings are on line 1, its type on 3, its forks on 4 and its sizes on 5."""

    def read(kind="", forks="", sizes="Exact: [8, 9, 2, 10]", final="", settings="", top="", **options):
        kind = f"DataType: S, Batched: true, {kind}"
        text = TEMPLATE.format(kind=kind, forks=forks, sizes=sizes, final=final, settings=settings)
        return read_text(text + top, **options)

    return read
