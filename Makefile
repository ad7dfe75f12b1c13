PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# The CPU build. Where the package index offers only CUDA builds, add PyTorch's own: see docs/training.md.
TORCH ?= torch==2.13.0

.PHONY: setup demo test lint

setup: $(VENV)/.runtime

$(VENV)/.runtime: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[tflite,read,server,postgres]'
	touch $@

$(VENV)/.export: $(VENV)/.runtime
	$(BIN)/pip install --quiet '$(TORCH)'
	$(BIN)/pip install --quiet --editable '.[export,dev]'
	touch $@

demo: setup
	$(BIN)/edgekit run demo --data build/demo

test: $(VENV)/.export
	$(BIN)/pytest -n 2

lint: $(VENV)/.export
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p $(VENV)/packages && ln -sfn $(CURDIR)/export $(VENV)/packages/edgekit_export
	$(BIN)/mypy -p edgekit -p edgekit_export
