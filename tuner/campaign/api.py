"""`tuner.run`, and `tune` for callers that already hold a config's records."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.campaign.locks import own_folder
from tuner.campaign.loop import Campaign, Observer, Rig
from tuner.campaign.rigs import local_rig
from tuner.campaign.search import Search, plan_courses
from tuner.codegen.builder import Builder
from tuner.codegen.prebuilt import compiler_for
from tuner.config.reader import read_config
from tuner.devices.discovery import Choice, choose_target
from tuner.export.outputs import write_outputs
from tuner.export.winners import winner_rows
from tuner.model.config import Config
from tuner.model.specs.timing import can_flush
from tuner.store.database import Store
from tuner.store.records import CampaignResult

if TYPE_CHECKING:
    import pandas as pd

OpenRig = Callable[[Builder], AbstractContextManager[Rig]]


@dataclass(frozen=True)
class Results:
    out: Path
    campaign: CampaignResult

    @property
    def winners(self) -> "pd.DataFrame":
        """The rows of `winners.csv`."""
        import pandas as pd

        return pd.DataFrame(winner_rows(self.campaign))


def tune(
    config: Config,
    choice: Choice,
    folder: Path,
    search: Search = Search(),  # noqa: B008
    *,
    cache: Path | None = None,
    builder: Builder | None = None,
    open_rig: OpenRig | None = None,
    observer: Observer = Observer(),  # noqa: B008
    outputs: bool = True,
) -> Results:
    """Without `open_rig`, it measures on the config's device. Without `outputs`, it writes only the store."""
    started, settings = time.monotonic(), config.settings
    courses = plan_courses(config, choice.target, search)
    if not can_flush(choice.target) and any(any(group.flushes) for group in config.groups):
        observer.note(f"ICacheFlush has no effect on {choice.target.name}, which has no instruction for it")
    open_rig = open_rig or partial(local_rig, choice, settings=settings, devices=[settings.device])
    builder = builder or Builder(choice.target, cache, settings.build_jobs, compiler_for(choice.target, folder))
    with closing(builder), own_folder(folder), closing(Store(folder, create=True)) as store:
        campaign = None
        try:
            with open_rig(builder) as rig:
                campaign = Campaign(config, courses, search, rig, store, observer)
                campaign.run(started)
        except KeyboardInterrupt:
            builder.close()
            if campaign and outputs:
                write_outputs(folder, store)
                observer.note(f"interrupted: {folder} has the results so far, and the same command resumes")
            raise
        return Results(folder, write_outputs(folder, store) if outputs else store.read())


def run(
    config: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    target: str = "auto",
    global_parameters: Sequence[str] = (),
    sizes: str | os.PathLike[str] | None = None,
    strategy: str | None = None,
    max_kernels: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    remeasure: bool = False,
    baseline: bool = False,
    devices: Sequence[int] = (),
    note: Callable[[str], None] = lambda text: None,
    advance: Callable[[int, int], None] = lambda done, total: None,
) -> Results:
    """Tunes a config, or resumes it, and writes every output under `out`. The arguments are `tuner run`'s flags.

    `note` is given each remark for the user, and `advance` the work done and the work in all.
    """
    search = Search(strategy, max_kernels, None, time_limit, seed, remeasure, baseline)
    read = partial(read_config, Path(config), overrides=global_parameters, sizes=Path(sizes) if sizes else None)
    choice = choose_target(target, devices[0] if devices else 0)
    records = read(choice.target)
    if not devices and records.settings.device:
        choice = choose_target(target, records.settings.device)
        records = read(choice.target)
    for text in (f"target {choice.target.name}: {choice.reason}", *records.notes):
        note(text)
    folder = Path(out) if out else Path("results", "runs", records.name)
    open_rig = partial(local_rig, choice, settings=records.settings, devices=devices or [records.settings.device])
    return tune(records, choice, folder, search, open_rig=open_rig, observer=Observer(note, advance))
