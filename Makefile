PYTHON ?= python3
BIN := .venv/bin
SHIPPED := runtime/pocketburst/shipped
RUN ?= runs/base

.PHONY: demo test lint install-check bench weights

demo: .venv/runtime
	$(BIN)/pocketburst demo

test: .venv/dev
	$(BIN)/pytest

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Installs a wheel, then the last commit by its git URL, and runs the demo outside the checkout.
install-check: .venv/dev
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(BIN)/python -m build --outdir "$$scratch" . > "$$scratch/build.log"; \
	$(PYTHON) -m venv "$$scratch/env"; cd "$$scratch"; \
	for source in *.whl "git+file://$(CURDIR)"; do \
	  env/bin/pip install -q "$$source"; \
	  env/bin/pocketburst demo; \
	  env/bin/pip uninstall -qy pocketburst; \
	done

bench: .venv/dev
	$(BIN)/python benchmarks/speed.py

# Replaces the shipped weights. Run it again to resume.
weights: .venv/dev
	$(if $(PHOTOS),,$(error name a folder of photos: make weights PHOTOS=folder))
	$(BIN)/pocketburst train base "$(PHOTOS)" -o "$(RUN)"
	$(BIN)/pocketburst train quantize "$(PHOTOS)" --model "$(RUN)/base.safetensors" -o $(SHIPPED)/base.safetensors
	$(BIN)/pocketburst export onnx -o $(SHIPPED)/onnx-int8

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/runtime: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[dev]"
	touch $@ .venv/runtime
