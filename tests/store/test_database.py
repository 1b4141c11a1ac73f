import sqlite3
from contextlib import closing

import pytest

from tests.campaign.scripted import config_of, run
from tuner.model.errors import InputError
from tuner.store.database import FILE_NAME, Store, StoreError

CONFIG = config_of({"DepthU": range(8, 328, 8)})


def read(folder):
    with closing(Store(folder)) as store:
        return store.read()


def test_a_finished_store_is_one_file_that_reading_leaves_alone(tmp_path):
    campaign = run(tmp_path, CONFIG).campaign
    (path,) = (tmp_path / "out").glob(f"{FILE_NAME}*")
    before = path.read_bytes()
    assert read(path.parent) == campaign and path.read_bytes() == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("PRAGMA user_version = 99", "has format 99, and this release reads up to"),
        ("PRAGMA user_version = 0", "holds no results of gemm-tuner"),
        ("UPDATE measurements SET measurement = '{\"status\": 7'", "is damaged"),
    ],
)
def test_a_store_that_cannot_be_read_is_refused_by_its_cause(tmp_path, change, message):
    run(tmp_path, CONFIG)
    with closing(sqlite3.connect(tmp_path / "out" / FILE_NAME)) as db, db:
        db.execute(change)
    for action in (lambda: read(tmp_path / "out"), lambda: run(tmp_path, CONFIG)):
        with pytest.raises(StoreError, match=message):
            action()


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: b"name,time\n" * 50])
def test_a_damaged_file_is_refused_and_left_as_it_is(tmp_path, damage):
    run(tmp_path, CONFIG)
    path = tmp_path / "out" / FILE_NAME
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.raises(StoreError, match="is damaged"):
        run(tmp_path, CONFIG)
    assert path.read_bytes() == damaged


def test_a_folder_with_no_store_is_refused(tmp_path):
    with pytest.raises(InputError, match="is not a run folder"):
        Store(tmp_path)


def test_a_full_disk_is_a_message_and_the_run_resumes(tmp_path, monkeypatch):
    connect = sqlite3.connect

    def cramped(*arguments, **keywords):
        db = connect(*arguments, **keywords)
        db.execute("PRAGMA max_page_count = 28")  # SQLite then fails just as it does on a full disk
        return db

    with monkeypatch.context() as patch, pytest.raises(StoreError, match=r"disk is full\. What it holds is safe"):
        patch.setattr(sqlite3, "connect", cramped)
        run(tmp_path, CONFIG)
    kept = len(read(tmp_path / "out").groups[0].problems[0].measurements)
    assert 0 < kept < 40 and len(run(tmp_path, CONFIG).measured) == 40 - kept


def test_a_damaged_cache_entry_is_built_again(tmp_path):
    run(tmp_path, config_of({"DepthU": [8]}))
    for entry in (tmp_path / "cache").rglob("*.bin"):
        entry.write_bytes(entry.read_bytes()[:-1])
    again = run(tmp_path, config_of({"DepthU": [8]}, columns=(1,)))
    assert again.builder.gemms == [8] and again.campaign.succeeded
