"""`tuner merge`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tuner.export.merge import Merge, merge


class Form(StrEnum):
    LIST = "list"
    DICT = "dict"


def command(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Run folders, CSVs or logic files.")],
    out: Annotated[Path, typer.Option("-o", "--output", help="A .yaml, .json or .csv file, or else a folder.")],
    force: Annotated[bool, typer.Option("--force", help="The later input wins every size that it has.")] = False,
    form: Annotated[
        Form | None, typer.Option(metavar="list|dict", help="Of logic files; the first input's by default.")
    ] = None,
) -> None:
    """Merge results: the faster of comparable entries wins."""
    how = Merge(force, None if form is None else form is Form.DICT)
    written = merge(inputs, out, how)
    for note in how.notes:
        print(f"note: {note}", file=sys.stderr)
    print(f"wrote {written[0]}" if len(written) == 1 else f"wrote {len(written)} files for {out}")
