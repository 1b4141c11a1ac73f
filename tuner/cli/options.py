"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="A Tensile config.", show_default=False)]
TargetName = Annotated[str, typer.Option("--target", metavar="NAME", help="auto, cpu, sm_90, gfx942 ...")]
GlobalParameters = Annotated[
    list[str] | None, typer.Option("--global-parameters", metavar="K=V ...", help="Overrides GlobalParameters.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
AlternateFormat = Annotated[
    bool, typer.Option("--alternate-format", help="Tensile's short form: a file of sizes may follow CONFIG.")
]
StrategyName = Annotated[
    str | None,
    typer.Option(
        "--strategy",
        metavar="NAME",
        help="exhaustive, model, random or evolve. By default exhaustive, and model for auto.",
    ),
]
MaxKernels = Annotated[int | None, typer.Option("--max-kernels", metavar="N", help="GEMM kernels in the whole run.")]
