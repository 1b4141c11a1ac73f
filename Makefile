PYTHON ?= python3
VENV ?= .venv
CONFIG ?= problem_configs/quickstart.yaml
# More arguments for `tuner run`, pytest or the corpus table, and more requirements for pip.
ARGS ?=
PINS ?=

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable
EXTRAS = $(shell $(PYTHON) -c 'from tuner.devices.presence import wanted_extras as w; print(*w(), sep=",")')
GPU_EXAMPLES := gfx942 fp8_epilogue sparse block_scaled  # each has solutions on every GPU

.PHONY: tune test lint test-gpu bench corpus

# Only what this machine needs for tuning: the bindings of its GPU, and a compiler if it has none.
tune: $(VENV)/.tune
	$(BIN)/tuner run $(CONFIG) $(ARGS)

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	$(BIN)/pytest -q -n auto --maxprocesses 4 $(ARGS)

# The whole path on the GPU that is present. It fails where there is none.
test-gpu: $(VENV)/.test
	$(BIN)/tuner doctor --require-gpu
	$(BIN)/pytest -q -m 'gpu or hopper' $(ARGS)
	for name in $(GPU_EXAMPLES); do $(BIN)/tuner verify problem_configs/$$name.yaml --sample 2 || exit; done
	$(BIN)/tuner run $(CONFIG) results/runs/test-gpu --remeasure --baseline

bench: $(VENV)/.test
	$(BIN)/python -m benchmarks.all $(ARGS)

corpus: $(VENV)/.tune
	$(if $(CORPUS),,$(error name a folder of configs: make corpus CORPUS=DIR))
	$(BIN)/python -m benchmarks.corpus "$(CORPUS)" $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: set PYTHON=")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.tune: pyproject.toml | $(BIN)/pip
	$(INSTALL) '.$(addsuffix ],$(addprefix [,$(EXTRAS)))' $(PINS)
	@touch $@

$(VENV)/.test: pyproject.toml | $(BIN)/pip
	$(INSTALL) '.[dev,cuda,hip,toolchain,cluster]' $(PINS)
	@touch $@ $(VENV)/.tune
