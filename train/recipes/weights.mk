# The shipped models, from random weights. Every target resumes its run, and `make -j` starts the
# runs that do not wait for each other together. docs/training.md describes the variables.

TRAIN ?= $(BIN)/pocketburst train
READY ?= .venv/dev
QUANTIZE_OPTIONS ?= --tune 600 --sensitivity
GUIDE = --imitate "$(SHIPPED)/best.safetensors"
RULE = --rule "$(RUN)/rule/base.safetensors"

.PHONY: weights weights-default weights-fast weights-best train-rule train-teacher \
	train-default-base train-fast-base train-best-base train-default-refiner train-best-refiner

# Runs the stage $(1) by the recipe that the target names, into the folder of that name.
train = $(if $(PHOTOS),,$(error name a folder of photos: PHOTOS=folder)) \
	$(TRAIN) $(1) "$(PHOTOS)" -o "$(RUN)/$(@:train-%=%)" --config train/recipes/$(@:train-%=%).toml

train-rule: $(READY)
	$(call train,base) $(BASE_OPTIONS)

train-best-base: train-rule
	$(call train,base) $(RULE) $(BASE_OPTIONS)

train-teacher: train-best-base
	$(call train,teacher) --model "$(RUN)/best-base/base.safetensors" $(TEACHER_OPTIONS)

train-best-refiner: train-teacher
	$(call train,distill) --teacher "$(RUN)/teacher/teacher.safetensors" $(DISTILL_OPTIONS)

train-default-base train-fast-base: train-rule
	$(call train,base) $(RULE) $(GUIDE) $(BASE_OPTIONS)

train-default-refiner: $(READY) $(if $(BASE),,train-default-base)
	$(call train,distill) --model "$(or $(BASE),$(RUN)/default-base/base.safetensors)" $(GUIDE) \
	  $(DISTILL_OPTIONS)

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

# The two models that imitate `best`. With DATA, the benchmarks' third-party files, it also measures
# all three for the docs' tables.
weights: weights-default weights-fast
	$(MAKE) baselines
	$(if $(DATA),$(BIN)/python benchmarks/results.py measure --data "$(DATA)")
	$(if $(DATA),$(BIN)/python benchmarks/results.py write)
