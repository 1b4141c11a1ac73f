import ast
import subprocess
import sys
from pathlib import Path

import tuner

LAYERS = [
    {"model", "files", "processes"},
    {"config", "space", "codegen", "devices", "store", "logic"},
    {"runtime"},
    {"harness", "library", "export"},
    {"campaign", "sparse"},
    {"cli"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}
ROOT = Path(tuner.__file__).parent


def imports():
    for path in ROOT.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield from ((path.relative_to(ROOT), f"{node.module}.{alias.name}") for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((path.relative_to(ROOT), alias.name) for alias in node.names)


def test_imports_point_only_leftwards():
    pairs = [(path, path.parts[0], name.split(".")[1]) for path, name in imports() if name.startswith("tuner.")]
    layered = [(path, own, other) for path, own, other in pairs if own in LEVEL and other in LEVEL and own != other]
    assert layered
    assert [(str(path), other) for path, own, other in layered if LEVEL[other] >= LEVEL[own]] == []


def test_only_devices_and_compilers_know_a_vendor():
    users = {path for path, name in imports() if name.split(".")[0] in ("cuda", "hip", "pynvml")}
    assert {str(p) for p in users if p.parts[0] != "devices" and p.parts[:2] != ("codegen", "compilers")} == set()


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, tuner; print([m for m in ('numpy', 'pandas', 'jinja2', 'yaml') if m in sys.modules])"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT.parent, capture_output=True, text=True)
    assert done.stdout.strip() == "[]"
