"""`tuner select`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from tuner.cli.options import AsJson
from tuner.logic.files import logic_paths, read_logic
from tuner.logic.select import select
from tuner.model.errors import InputError

_MOST = 1 << 62


def command(
    logic: Annotated[Path, typer.Argument(metavar="LOGIC", help="A logic file, or a folder that holds one.")],
    m: Annotated[int, typer.Option("-m", min=0, max=_MOST, help="Rows of the column-major result.")],
    n: Annotated[int, typer.Option("-n", min=0, max=_MOST, help="Its columns.")],
    k: Annotated[int, typer.Option("-k", min=0, max=_MOST, help="The length of each sum.")],
    batch: Annotated[int, typer.Option("--batch", min=1, max=_MOST, help="How many such GEMMs.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Say which solution a logic file gives for a size, and why."""
    paths = logic_paths(logic)
    if len(paths) != 1:
        raise InputError("\n  ".join([f"{logic} holds {len(paths)} logic files; name one", *map(str, paths)]))
    chosen = select(read_logic(paths[0]), (m, n, batch, k))
    if as_json:
        print(json.dumps(asdict(chosen), indent=2))
    else:
        print(chosen.solution if chosen.solution.isprintable() else repr(chosen.solution))
        print(f"  {chosen.match} match with {list(chosen.size)}, score {chosen.score:g}: {chosen.reason}")
