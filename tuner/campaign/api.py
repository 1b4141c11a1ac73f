"""`tuner.run`."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.campaign.loop import Campaign
from tuner.codegen.builder import Builder
from tuner.config.reader import read_config
from tuner.devices.discovery import choose_target
from tuner.export.outputs import write_outputs
from tuner.export.winners import winner_rows
from tuner.store.database import Store
from tuner.store.records import CampaignResult

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Results:
    out: Path
    campaign: CampaignResult

    @property
    def winners(self) -> "pd.DataFrame":
        """The rows of `winners.csv`."""
        import pandas as pd

        return pd.DataFrame(winner_rows(self.campaign))


def run(
    config: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    target: str = "auto",
    global_parameters: Sequence[str] = (),
    note: Callable[[str], None] = lambda text: None,
    advance: Callable[[int, int], None] = lambda done, total: None,
) -> Results:
    """Tunes a config, or resumes it, and writes every output under `out`."""
    choice = choose_target(target)
    note(f"target {choice.target.name}: {choice.reason}")
    read = read_config(Path(config), choice.target, global_parameters)
    for text in read.notes:
        note(text)
    folder = Path(out) if out else Path("results", "runs", read.name)
    with closing(Store(folder, create=True)) as store:
        Campaign(read, Builder(choice.target, jobs=read.settings.build_jobs), store, choice.model, advance).run()
        return Results(folder, write_outputs(folder, store))
