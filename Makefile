PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-all lint bench bench-training example clean

demo: $(VENV)/.has-core
	$(BIN)/python examples/shapes.py build/demo
	$(BIN)/anchorprep kmeans build/demo/train.json -o build/demo/anchors.yaml --plot build/demo/anchors.png --overwrite
	$(BIN)/anchorprep encode build/demo/train.json -c build/demo/anchors.yaml --with-images -o build/demo/shards --overwrite
	$(BIN)/anchorprep show build/demo/shards 0 -o build/demo/targets.png
	@echo
	@echo "Open build/demo/anchors.png for the box shapes and their anchors, and build/demo/targets.png for one image's targets."
	@echo "To see how one box is encoded, run: $(BIN)/anchorprep explain -c build/demo/anchors.yaml --box 110,80,230,300"
	@echo "To train and score a tiny YOLO and a RetinaNet, run: make example"

test: $(VENV)/.has-test
	$(BIN)/python -m pytest -q

test-all: $(VENV)/.has-test $(VENV)/.has-frameworks
	$(BIN)/python -m pytest -q --no-skips

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.has-bench
	$(BIN)/python -m bench $(ARGS)

bench-training: $(VENV)/.has-training
	$(BIN)/python -m bench.training $(ARGS)

example: $(VENV)/.has-example
	$(BIN)/python examples/train_tiny_yolo.py
	$(BIN)/python examples/torchvision_retinanet.py

clean:
	rm -rf build dist

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".$(if $(filter core,$*),,[$*])"
	@touch $@
