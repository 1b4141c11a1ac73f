"""`tuner verify`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from tuner.campaign.verify import verify
from tuner.cli.options import AsJson, ConfigFile, GlobalParameters, TargetName
from tuner.cli.progress import progress_display
from tuner.config.reader import read_config
from tuner.devices.discovery import choose_target
from tuner.model.targets import target_named


def command(
    config: ConfigFile,
    target: TargetName = "auto",
    sample: Annotated[int | None, typer.Option(min=1, metavar="N", help="Check only N kernels of each group.")] = None,
    as_json: AsJson = False,
    global_parameters: GlobalParameters = None,
) -> None:
    """Check a config's kernels on small ragged sizes: a named AMD target's in the emulator, others on their device."""
    emulated = target.lower() != "auto" and target_named(target).dialect == "hip"
    choice = choose_target(target, need_device=not emulated)
    place = "in the emulator" if emulated else f"on {choice.model}"
    read = read_config(config, choice.target, global_parameters or ())
    with progress_display() as observer:
        for note in read.notes:
            observer.note(note)
        outcomes = verify(read, choice.target, emulated, sample, observer.advance)
    failures = [outcome for outcome in outcomes if outcome.fault]
    if as_json:
        counts = {"checked": len(outcomes), "failed": len(failures)}
        facts = {"target": choice.target.name, "emulated": emulated, "failures": [asdict(it) for it in failures]}
        print(json.dumps(counts | facts, indent=2))
    else:
        for failure in failures:
            at = f" at {list(failure.size)}" if failure.size else ""
            print(f"{failure.group} {failure.solution}{at}\n  {failure.fault}")
        print(f"{len(outcomes)} {choice.target.name} kernels checked {place}, {len(failures)} failed")
    raise typer.Exit(1 if failures else 0)
