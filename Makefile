PYTHON ?= python3.14
KERNEL_PYTHON ?= python3.13
BIN := .venv/bin
KERNEL_BIN := .venv-kernels/bin
SHIPPED := runtime/pocketburst/shipped
RUN ?= runs
BUNDLES ?= build/formats
KERNELS := $(KERNEL_BIN)/python -m pocketburst_kernels.build
KERNEL_TESTS = $(shell grep -l '^import halide' tests/test_*.py)
# The tests that need no torch, no Java and no compiler, less the slow ones.
QUICK_TESTS = $(wildcard tests/test_files_*.py) $(patsubst %,tests/test_%.py,align classical_maths \
	cli develop enhance_card frame import look merge native simulate stream warp)
EMULATED := $(addprefix check-kernels-,qemu wine bochs valgrind)

.PHONY: demo test test-quick test-lowest test-kernels lint install-check kernels kernels-android kernels-ios check-kernels \
	$(EMULATED) bundles bench baselines aar apk apk-tflite swift formats accelerators \
	check-arm check-old-tflite paper

demo: .venv/runtime
	$(BIN)/pocketburst demo

test: .venv/dev test-kernels
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadgroup

test-quick: .venv/test
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadgroup $(QUICK_TESTS)

# On the lowest versions that pyproject.toml allows.
test-lowest: .venv-lowest/ready
	OMP_NUM_THREADS=1 .venv-lowest/bin/pytest -n 2 --dist loadgroup $(QUICK_TESTS) \
	  $(patsubst %,tests/test_%.py,eval_report profile real_scenes sensors)

test-kernels: .venv-kernels/ready
	OMP_NUM_THREADS=1 $(KERNEL_BIN)/pytest $(KERNEL_TESTS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

# Installs a wheel, then the last commit by its git URL, and runs the demo outside the checkout.
install-check: .venv/dev
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(BIN)/python -m build --outdir "$$scratch" . > "$$scratch/build.log"; \
	$(BIN)/python -m venv "$$scratch/env"; cd "$$scratch"; \
	for source in *.whl "git+file://$(CURDIR)"; do \
	  env/bin/pip install -q "$$source"; \
	  env/bin/pocketburst demo; \
	  env/bin/pip uninstall -qy pocketburst; \
	done

# Rebuilds the shipped libraries. The phones' are not shipped, and go to build/kernels.
kernels: .venv-kernels/ready
	$(KERNELS)

kernels-android: .venv-kernels/ready
	$(KERNELS) android-arm64 android-x86_64

kernels-ios: .venv-kernels/ready
	$(KERNELS) ios-arm64

# Builds the Linux library into build/kernels, and fails if the shipped ones are stale.
check-kernels: .venv-kernels/ready
	$(KERNELS) --check linux-x86_64

# Each replays recorded kernel calls under one emulator. docs/kernels.md lists what to install.
$(EMULATED): check-kernels-%: .venv-kernels/ready
	OMP_NUM_THREADS=1 $(KERNEL_BIN)/pytest tests/test_kernel_build.py -m emulated -k $*

check-kernels-qemu: kernels-android

# Exports the shipped bundles from the shipped checkpoints.
bundles: .venv/dev
	$(BIN)/pocketburst export onnx -o $(SHIPPED)/onnx-int8
	$(BIN)/pocketburst export onnx --model fast -o $(SHIPPED)/fast
	$(BIN)/pocketburst export onnx --model best -o $(SHIPPED)/best

bench: .venv/dev
	$(BIN)/python -m compileall -q runtime cli
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/sensors.py
	$(BIN)/python benchmarks/tile.py
	$(BIN)/pocketburst check --baseline benchmarks/baselines/shipped.json --only latency

# After a change that is meant to move the figures that `check` compares.
baselines: .venv/dev
	$(BIN)/pocketburst check --baseline benchmarks/baselines/shipped.json --update
	POCKETBURST_REBASE=1 $(BIN)/pytest tests/test_check_formats.py

aar apk: kernels-android
	$(PYTHON) -m android_demo.tools $@

# Fills in the Swift package's binary target.
swift: kernels-ios
	cp build/kernels/ios/libpocketburst.a swift/CPocketburst.xcframework/ios-arm64/
	cp runtime/native/pocketburst.h swift/CPocketburst.xcframework/ios-arm64/Headers/

# The app with a choice of runtime.
apk-tflite: kernels-android .venv/dev
	$(BIN)/pocketburst export tflite -o build/android/tflite
	$(PYTHON) -m android_demo.tools apk --tflite build/android/tflite

$(BUNDLES)/coreml-int8/manifest.json: $(SHIPPED)/base.safetensors | .venv/dev
	$(BIN)/pocketburst export all --precision all -o $(BUNDLES)

formats: $(BUNDLES)/coreml-int8/manifest.json
	$(BIN)/python benchmarks/formats.py "$(DATASET)" $(BUNDLES) --frames 8

# Needs a GPU, or the software one of docs/accelerators.md.
accelerators: .venv/dev .venv-kernels/ready
	$(BIN)/pip install -q -e ".[qnn]"
	OMP_NUM_THREADS=1 $(BIN)/pytest tests/test_accelerators.py
	$(BIN)/python benchmarks/accelerators.py
	$(KERNEL_BIN)/python benchmarks/budget.py

check-arm: $(BUNDLES)/coreml-int8/manifest.json
	$(BIN)/python benchmarks/other_runtimes.py cortex-a53 "$(DATASET)" $(BUNDLES)/onnx-int8 $(BUNDLES)/tflite-int8 --limit 5

check-old-tflite: $(BUNDLES)/coreml-int8/manifest.json
	$(BIN)/python benchmarks/other_runtimes.py tflite-2.14 "$(DATASET)" $(BUNDLES)/tflite-* --limit 10

paper: .venv/dev
	$(BIN)/python benchmarks/paper.py "$(PHOTOS)" "$(DATASET)" -o "$(RUN)/paper"

include train/recipes/weights.mk

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/runtime: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[dev]"
	touch $@ .venv/runtime .venv/test

.venv/test: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[test]"
	touch $@ .venv/runtime

.venv-lowest/ready: pyproject.toml
	$(PYTHON) -m venv --clear .venv-lowest
	grep -oE '[a-z0-9_-]+>=[0-9.]+' pyproject.toml | sed 's/>=/==/' > .venv-lowest/floors.txt
	.venv-lowest/bin/pip install -q --only-binary :all: -c .venv-lowest/floors.txt -e ".[test]"
	touch $@

# PYENV_VERSION lets pyenv, where it is used, look past .python-version.
$(KERNEL_BIN)/pip:
	PYENV_VERSION=3.13 $(KERNEL_PYTHON) -m venv --upgrade-deps .venv-kernels

.venv-kernels/ready: pyproject.toml | $(KERNEL_BIN)/pip
	$(KERNEL_BIN)/pip install -q --ignore-requires-python --only-binary :all: -e . --group kernels
	touch $@
