# The shipped models, from random weights. Every target resumes its run, and `make -j` starts the
# runs that do not wait for each other together. docs/training.md describes the variables.

TRAIN ?= $(BIN)/pocketburst train
READY ?= .venv/dev
DEVICE ?= cuda
QUANTIZE_OPTIONS ?= --tune 600 --sensitivity
RUNS = rule default-base fast-base best-base teacher default-refiner best-refiner burstormer

.PHONY: weights weights-default weights-fast weights-best $(RUNS:%=train-%)

# Runs the stage $(1) by the recipe that the target names, into the folder of that name.
train = $(if $(PHOTOS),,$(error name a folder of photos: PHOTOS=folder)) \
	$(TRAIN) $(1) "$(PHOTOS)" -o "$(RUN)/$(@:train-%=%)" --config train/recipes/$(@:train-%=%).toml \
	--device $(or $(2),$(DEVICE))

train-rule: $(READY)
	$(call train,base,cpu) $(BASE_OPTIONS)

train-default-base train-fast-base train-best-base: train-rule
	$(call train,base) --rule "$(RUN)/rule/base.safetensors" $(BASE_OPTIONS)

train-teacher: train-default-base
	$(call train,teacher) --model "$(RUN)/default-base/base.safetensors" $(TEACHER_OPTIONS)

train-default-refiner: train-teacher
	$(call train,distill) --teacher "$(RUN)/teacher/teacher.safetensors" $(DISTILL_OPTIONS)

train-best-refiner: train-best-base
	$(call train,distill) --model "$(RUN)/best-base/base.safetensors" $(DISTILL_OPTIONS)

train-burstormer: $(READY)
	$(call train,burstormer)

# Quantizes the checkpoint $(1), and ships it as $(2).safetensors with the bundle $(3).
define ship
	$(TRAIN) quantize "$(PHOTOS)" -o "$(RUN)/$(2)-int8.safetensors" --model "$(RUN)/$(1)" $(QUANTIZE_OPTIONS)
	$(BIN)/pocketburst export onnx --model "$(RUN)/$(2)-int8.safetensors" -o "$(SHIPPED)/$(3)"
	cp "$(RUN)/$(2)-int8.safetensors" "$(SHIPPED)/$(2).safetensors"
endef

weights-best: train-best-refiner
	$(call ship,best-refiner/refiner.safetensors,best,best)

weights-default: train-default-refiner
	$(call ship,default-refiner/refiner.safetensors,base,onnx-int8)

weights-fast: train-fast-base
	$(call ship,fast-base/base.safetensors,fast,fast)

# With DATA, the benchmarks' third-party files, it also measures the models for the docs' tables.
weights: weights-default weights-fast weights-best
	$(MAKE) baselines
	$(if $(DATA),$(BIN)/python benchmarks/results.py measure --data "$(DATA)")
	$(if $(DATA),$(BIN)/python benchmarks/results.py write)
