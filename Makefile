PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench bench-training example clean

demo: $(VENV)/.has-core
	$(BIN)/python examples/shapes.py build/demo/photos
	$(BIN)/anchorprep kmeans build/demo/photos/coco.json -o build/demo/anchors.yaml --plot build/demo/anchors.png --overwrite
	$(BIN)/anchorprep encode build/demo/photos/coco.json -c build/demo/anchors.yaml --with-images -o build/demo/shards --overwrite
	$(BIN)/anchorprep show build/demo/shards 0 -o build/demo/targets.png

test: $(VENV)/.has-test
	$(BIN)/python -m pytest -q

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
