"""The package as users install it. Dependencies come from the environment that runs the tests."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("hatchling")

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", "--no-cache-dir"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]
CONFIG = """\
BenchmarkProblems:
  - - {DataType: S}
    - ForkParameters: [DepthU: [16]]
      BenchmarkFinalParameters: [ProblemSizes: [Exact: [20, 30, 40]]]
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(folder):
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not shutil.which("git"):
        pytest.skip("no git")
    for name in ("tuner", "templates", "problem_configs"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in ("init", "add .", "commit --no-gpg-sign --no-verify -m source"):
        run(*git, *words.split())
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_package_runs_a_campaign(source, tmp_path):
    site = tmp_path / "site"
    run(*PIP, "install", *OFFLINE, "--no-compile", "--target", site, source(tmp_path / "source"))
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    templates = run(sys.executable, "-c", "import tuner.files as f; print(f.shipped('templates'))", **outside)
    assert Path(templates.strip()).is_relative_to(site.resolve())
    program = [sys.executable, site / "bin" / "tuner"]
    assert run(*program, "init", **outside) == (ROOT / "problem_configs" / "quickstart.yaml").read_text()
    (tmp_path / "tiny.yaml").write_text(CONFIG)
    run(*program, "run", "tiny.yaml", "out", "--target", "cpu", **outside)
    (winner,) = csv.DictReader((tmp_path / "out" / "winners.csv").read_text().splitlines())
    assert (winner["m"], winner["target"]) == ("20", "cpu")
    assert float(winner["time_us"]) > 0
