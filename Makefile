PYTHON ?= python3
VENV ?= .venv
# Built once and kept outside the checkout.
export TOOLS ?= $(HOME)/.cache/otel-timers
BIN = $(VENV)/bin

.PHONY: demo test test-all lint tools benchmarks

demo: $(VENV)/installed
	$(BIN)/python examples/train.py
	$(BIN)/otel-timers show demo_timers.json

test: $(VENV)/dev-installed
	$(BIN)/pytest -n auto $(TESTS)

test-all: $(VENV)/dev-installed tools
	$(BIN)/pytest -n auto -m ""

lint: $(VENV)/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Needs Go, micromamba and npm. The tests also need Chromium and GCC on PATH.
tools:
	bash tests/tools/install.sh "$(TOOLS)"

benchmarks: $(VENV)/dev-installed
	for name in calls imports memory exit reading history workers ticks; do $(BIN)/python benchmarks/$$name.py || exit; done

$(VENV)/installed: pyproject.toml src/otel_timers/core/native.c
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# The legacy module is the tests' oracle. Its one file needs none of its package's dependencies.
$(VENV)/dev-installed: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --editable ".[dev]" $(PINS)
	$(BIN)/python -m pip install --quiet --no-deps --ignore-requires-python mlagents-envs==1.1.0
	touch $@
