PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Where the package index has only CUDA builds of this, docs/training.md shows how to get the CPU one.
TORCH ?= torch==2.13.0
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: setup demo test lint docs bench fonts retrain test-tflite-runtime test-install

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
	@# mypy names a package after its folder, so it needs export/ under its installed name.
	mkdir -p $(VENV)/packages && ln -sfn $(CURDIR)/export $(VENV)/packages/edgekit_export
	MYPYPATH=$(VENV)/packages $(BIN)/mypy -p edgekit -p edgekit_export

# The fonts that caption training draws with, from Debian or Ubuntu. FriBiDi lets Pillow join Arabic.
fonts:
	$(SUDO) apt-get install --yes --no-install-recommends libfribidi0 \
		$(shell awk '/^fonts-/ {print $$1}' export/captions/fonts.txt)

# docs/training.md says where to get these inputs. STEPS is for the two large nets.
STEPS ?= 15000
PAPER_STEPS ?= 1500
LINES_STEPS ?= 4000
TRAIN = $(BIN)/edgekit-export train
TRAIN_LINES = $(TRAIN) lines --steps $(LINES_STEPS) --minutes 600
MODELS = build/models
CAPTION_INPUTS = --from-scratch --backgrounds $(MODELS)/signs.json --drawings '$(DRAWINGS)'
retrain: $(VENV)/.export
	$(if $(and $(PHOTOS),$(DRAWINGS),$(DIAGRAMS)),,$(error give PHOTOS=, DRAWINGS= and DIAGRAMS=))
	mkdir -p $(MODELS)
	$(BIN)/edgekit-export signs '$(PHOTOS)' -o $(MODELS)/signs.json
	$(TRAIN) captions $(CAPTION_INPUTS) --steps $(STEPS) --batch 12 -o $(MODELS)/captions/default
	$(TRAIN) captions $(CAPTION_INPUTS) --model paper --steps $(PAPER_STEPS) -o $(MODELS)/captions/paper
	$(TRAIN) style '$(DRAWINGS)' --from-scratch --steps $(STEPS) -o $(MODELS)/style/default
	$(TRAIN) style '$(DRAWINGS)' --method paper -o $(MODELS)/style/paper
	$(BIN)/edgekit-export hbop -o $(MODELS)/hbop/default
	rm -rf $(MODELS)/shapes && $(BIN)/edgekit-export shapes -o $(MODELS)/shapes --pages 600
	$(TRAIN_LINES) $(MODELS)/shapes --page-px 1600 --threshold 0.75 -o $(MODELS)/lines/circles \
		--credit "Generated shapes, with lettering in OpenCV's Rubik font" \
		'Apache-2.0; the font OFL-1.1' https://github.com/googlefonts/rubik
	$(TRAIN_LINES) '$(DIAGRAMS)' -o $(MODELS)/lines/diagrams \
		--credit 'hdBPMN (Schäfer, van der Aa, Leopold and Stuckenschmidt, 2021)' \
		CC-BY-4.0 https://github.com/dwslab/hdBPMN

# Every command, class and endpoint. With DATA=, also the sets that docs/figures.md lists.
bench: $(VENV)/.export
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.classes
	$(BIN)/python -m benchmarks.search
	$(BIN)/python -m benchmarks.store
	$(BIN)/python -m benchmarks.server
ifdef DATA
	$(BIN)/pip install --quiet --upgrade --no-deps --target build/opencv4 'opencv-python-headless==4.*'
	$(BIN)/python -m benchmarks.captions '$(DATA)/captions/dev'
	$(BIN)/python -m benchmarks.video '$(DATA)/captions/videos' '$(DATA)/backgrounds'
	$(BIN)/python -m benchmarks.style '$(DATA)/style/dev' '$(DATA)/style/dev-camera'
	PYTHONPATH=build/opencv4 $(BIN)/python -m benchmarks.lines '$(DATA)/diagrams' '$(DATA)/manga-eyes'
endif

# tflite-runtime ended at Python 3.11 and numpy 1. This also shows that the dependency floors admit it.
test-tflite-runtime:
	$(PYTHON) -m venv --clear build/tflite-runtime
	build/tflite-runtime/bin/pip install --quiet . tflite-runtime==2.14.0 'numpy<2' 'opencv-python-headless==4.11.*'
	build/tflite-runtime/bin/python -I tests/install/compare_backends.py
	build/tflite-runtime/bin/edgekit run demo --backend tflite --data build/tflite-runtime/store

# A wheel, and the last commit through git, each run the demo outside the checkout and without torch.
test-install:
	PYTHON=$(PYTHON) bash tests/install/run_installed.sh

docs: $(VENV)/.export
	$(BIN)/python docs/make_reference.py > docs/commands.md

include device.mk
