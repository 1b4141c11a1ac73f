"""Writes everything that is derived from a run folder's store."""

from pathlib import Path

from tuner.export.winners import winners_csv
from tuner.files import write_atomically
from tuner.store.database import Store
from tuner.store.records import CampaignResult


def write_outputs(folder: Path, store: Store) -> CampaignResult:
    campaign = store.read()
    write_atomically(folder / "winners.csv", winners_csv(campaign))
    return campaign
