"""Skips each marked test, with a reason, where what it needs is absent."""

from functools import cache
from pathlib import Path

import pytest

from tuner.codegen.compilers import find_compiler
from tuner.devices.discovery import choose_target
from tuner.model.errors import ToolError
from tuner.model.targets import TARGETS

SHARED = next(
    (p for p in (Path(__file__).parents[1] / "shared", Path(__file__).parents[2] / "shared") if p.is_dir()), None
)


@cache
def missing(marker):
    try:
        if marker in ("gpu", "hopper"):
            target = choose_target("auto").target
            present = target.wgmma if marker == "hopper" else target.dialect != "host"
            return None if present else f"no {'Hopper ' * (marker == 'hopper')}GPU"
        if marker in ("nvidia_compiler", "amd_compiler"):
            find_compiler(TARGETS["sm_90" if marker == "nvidia_compiler" else "gfx942"])
    except ToolError as error:
        return str(error)
    return "the shared folder is absent" if marker == "shared" and SHARED is None else None


def pytest_runtest_setup(item):
    for marker in item.iter_markers():
        if reason := missing(marker.name):
            pytest.skip(reason)


@pytest.fixture(scope="session")
def shared():
    return SHARED
