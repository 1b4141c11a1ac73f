"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="A Tensile config.", show_default=False)]
TargetName = Annotated[str, typer.Option("--target", help="auto, cpu, sm_90, gfx942 ...")]
GlobalParameters = Annotated[
    list[str] | None, typer.Option("--global-parameters", metavar="K=V ...", help="Overrides GlobalParameters.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
