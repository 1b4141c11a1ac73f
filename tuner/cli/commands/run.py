"""`tuner run`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress

from tuner.campaign.api import run
from tuner.cli.options import ConfigFile, GlobalParameters, TargetName
from tuner.export.winners import winners_csv


def command(
    config: ConfigFile,
    out: Annotated[Path | None, typer.Argument(help="The run folder; results/runs/CONFIG by default.")] = None,
    target: TargetName = "auto",
    global_parameters: GlobalParameters = None,
) -> None:
    """Tune a config. The same command resumes it."""
    with Progress(console=Console(stderr=True, markup=False), transient=True) as progress:
        task = progress.add_task("measuring")
        results = run(
            config,
            out,
            target=target,
            global_parameters=global_parameters or (),
            note=progress.console.print,
            advance=lambda done, total: progress.update(task, completed=done, total=total),
        )
    print(winners_csv(results.campaign), end="")
    raise typer.Exit(0 if results.campaign.succeeded else 1)
