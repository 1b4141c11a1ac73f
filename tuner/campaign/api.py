"""`tuner.run`, and `tune` for callers that already hold a config's records."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.campaign.build import build
from tuner.campaign.cluster import Cluster, cluster_rig
from tuner.campaign.locks import own_folder
from tuner.campaign.loop import Campaign, Observer, Rig
from tuner.campaign.rigs import bench_maker, local_rig
from tuner.campaign.search import Search, plan_courses
from tuner.codegen.builder import Builder
from tuner.codegen.prebuilt import compiler_for, kernel_folder
from tuner.config.reader import read_config
from tuner.devices.discovery import Choice, choose_target
from tuner.export.outputs import write_outputs
from tuner.export.winners import winner_rows
from tuner.model.config import Config
from tuner.model.errors import InputError, ToolError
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
    library_passed: bool = True  # False where the config's `LibraryClient` found a size wrong

    @property
    def succeeded(self) -> bool:
        """No kernel was wrong, and every problem has a winner."""
        return self.campaign.succeeded and self.library_passed

    @property
    def winners(self) -> "pd.DataFrame":
        """The rows of `winners.csv`."""
        import pandas as pd

        return pd.DataFrame(winner_rows(self.campaign))


def _builder(config: Config, choice: Choice, folder: Path, cache: Path | None) -> Builder:
    return Builder(choice.target, cache, config.settings.build_jobs, compiler_for(choice.target, folder))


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
    for course in courses:
        if not course.survey.whole:
            observer.note(f"{course.group.name} is too large to list, so `{course.strategy}` searches parts of it")
    if not can_flush(choice.target) and any(any(group.flushes) for group in config.groups):
        observer.note(f"ICacheFlush has no effect on {choice.target.name}, which has no instruction for it")
    open_rig = open_rig or partial(local_rig, choice, settings=settings, devices=[settings.device])
    builder = builder or _builder(config, choice, folder, cache)
    with closing(builder), own_folder(folder), closing(Store(folder, create=True)) as store:
        campaign = None
        try:
            with open_rig(builder) as rig:
                campaign = Campaign(config, courses, search, rig, store, observer)
                campaign.run(started, for_library=outputs)
        except KeyboardInterrupt:
            builder.close()
            if campaign and outputs:
                write_outputs(folder, store)
                observer.note(f"interrupted: {folder} has the results so far, and the same command resumes")
            raise
        return Results(folder, write_outputs(folder, store) if outputs else store.read())


def _build_only(config: Config, choice: Choice, folder: Path, observer: Observer) -> Results:
    faults = [entry for entry in build(config, choice.target, folder, advance=observer.advance) if entry.fault]
    if faults:
        raise ToolError("\n".join(f"{entry.file}: {entry.fault}" for entry in faults))
    observer.note(
        f"GenerateSourcesAndExit: nothing is timed; the sources are in {kernel_folder(folder, choice.target)}"
    )
    return Results(folder, CampaignResult(config.name, choice.target, choice.model, "", config.settings))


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
    scheduler: str | None = None,
    note: Callable[[str], None] = lambda text: None,
    advance: Callable[[int, int], None] = lambda done, total: None,
) -> Results:
    """Tunes a config, or resumes it, and writes every output under `out`. The arguments are `tuner run`'s flags.

    `note` is given each remark for the user, and `advance` the work done and the work in all.
    """
    search = Search(strategy, max_kernels, None, time_limit, seed, remeasure, baseline)
    read = partial(read_config, Path(config), overrides=global_parameters, sizes=Path(sizes) if sizes else None)
    if scheduler and len(devices) > 1:
        raise InputError("with --scheduler each worker has one GPU, so --devices takes one number at most")
    choice = choose_target(target, need_device=False)  # until the config has said which device, if any, is needed
    records = read(choice.target)
    folder, observer = Path(out) if out else Path("results", "runs", records.name), Observer(note, advance)
    devices = devices or [records.settings.device]
    with ExitStack() as stack:
        cluster = stack.enter_context(closing(Cluster(scheduler, note))) if scheduler else None
        if not records.settings.sources_only:
            read_for, choice = choice, (cluster.choose_target if cluster else choose_target)(target, devices[0])
            records = records if choice.target.name == read_for.target.name else read(choice.target)
        for text in (f"target {choice.target.name}: {choice.reason}", *records.notes):
            note(text)
        if records.settings.sources_only:
            return _build_only(records, choice, folder, observer)

        def open_rig(builder: Builder) -> AbstractContextManager[Rig]:
            if not cluster:
                return local_rig(choice, builder, records.settings, devices)
            return cluster_rig(cluster, choice, builder, bench_maker(builder, records.settings, devices[0]), devices[0])

        results = tune(records, choice, folder, search, open_rig=open_rig, observer=observer)
    if not records.settings.outputs.library_client:
        return results
    if scheduler:
        note("LibraryClient is skipped, since the devices are on a cluster")
        return results
    from tuner.campaign.library_client import rerun_library  # slow to import, and seldom wanted

    with closing(_builder(records, choice, folder, None)) as builder:
        return replace(results, library_passed=rerun_library(folder, builder, records.settings, devices[0], note))
