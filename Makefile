PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench bench-training example clean

demo: $(VENV)/.has-core
	$(BIN)/anchorprep kmeans examples/demo.json -c yolov3 -o build/demo/anchors.yaml
	$(BIN)/anchorprep encode examples/demo.json -c build/demo/anchors.yaml -o build/demo/shards --overwrite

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
