PYTHON ?= python3
VENV ?= .venv
CONFIG ?= problem_configs/quickstart.yaml
BIN := $(VENV)/bin

.PHONY: tune test lint

$(VENV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev,cuda,hip,toolchain,cluster]'
	touch $@

tune: $(VENV)/.ready
	$(BIN)/tuner run $(CONFIG)

lint: $(VENV)/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	$(BIN)/pytest -q -n auto --maxprocesses 4
