"""Writes parameters.md from the table of parameters: `python -m docs.parameters`."""

import textwrap
from collections.abc import Iterable
from pathlib import Path

from tuner.config.parameters import CLASSIC_NAMES, describe_values
from tuner.families.registry import FAMILIES
from tuner.model.parameters import PARAMETERS, Parameter
from tuner.model.targets import TARGETS

PAGE = Path(__file__).with_suffix(".md")
_READS = {
    family.name: frozenset().union(*(family.reads(target) for target in TARGETS.values() if family.runs_on(target)))
    for family in FAMILIES
}
_TEXT = """\
# Solution parameters

<!-- Written by `python -m docs.parameters`. -->

These are the names that a config may [fork](config.md#forks). Each kernel family reads some of them: `tiled` on AMD and
NVIDIA GPUs, `hopper` on sm_90 where the instruction's M is 64, `gemv` on any GPU where it is a bare tile, and
`cpu`. `tuner plan` lists those of a config that have no effect on the target.
-1 is automatic, unless the meaning says otherwise.

`MatrixInstruction` is `[M, N, K, blocks, blocks along M, tile0, tile1, wave0, wave1]`. With one block, the macro tile
is M x tile0 x wave0 by N x tile1 x wave1. `[]` is plain multiply-add, whose tile is `WorkGroup` x `ThreadTile`.
`[rows, columns]` is a bare tile, which Tensile does not know: see [`gemv`](gemv.md).

## Tensile's

{tensile}

## This project's own

{own}

## Classic names

| Name | Sets |
|---|---|
{classic}

## Accepted, with no effect

Most of these steer Tensile's assembly generator, whose choices a C++ compiler makes itself. Output files carry the
config's first value.

{idle}
"""


def _table(parameters: Iterable[Parameter]) -> str:
    lines = ["| Name | Default | Values | Meaning | Read by |", "|---|---|---|---|---|"]
    for parameter in parameters:
        default = parameter.default
        shown = (
            list(default)
            if isinstance(default, tuple)
            else str(default).lower()
            if isinstance(default, bool)
            else default
        )
        readers = ", ".join(family for family, reads in _READS.items() if parameter.name in reads)
        lines.append(
            f"| `{parameter.name}` | {shown} | {describe_values(parameter)} | {parameter.meaning} | {readers} |"
        )
    return "\n".join(lines)


def page() -> str:
    names = frozenset().union(*_READS.values())
    read = [parameter for name, parameter in PARAMETERS.items() if name in names]
    return _TEXT.format(
        tensile=_table(parameter for parameter in read if not parameter.own),
        own=_table(parameter for parameter in read if parameter.own),
        classic="\n".join(f"| `{name}` | `{'`, `'.join(sets)}` |" for name, sets in CLASSIC_NAMES.items()),
        idle=textwrap.fill(", ".join(f"`{name}`" for name in sorted(PARAMETERS.keys() - names)), 120),
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
