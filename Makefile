# Every target sets up what it needs. `make help` lists them.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/installed

# One shell word, whatever spaces or quotes a path holds.
quote = '$(subst ','\'',$(1))'
option = $(if $(2),$(1) $(call quote,$(2)))

# A DATA that is given, even an empty one, is never replaced by a simulation.
ifeq ($(origin DATA),undefined)
SIMULATED := simulated/nsd
ROOT := $(SIMULATED)
PRESET ?= hypbrain-small
SUBJ ?= 1
DEFAULTS := --data.backbone pixels
else
ROOT := $(DATA)
PRESET ?= hypbrain
endif

.PHONY: help install train-hyp test lint bench

help:  ## list the targets
	@sed -n 's/^\([a-z-]*\):.*## /make \1: /p' Makefile

install: $(READY)  ## make .venv with the tested versions

train-hyp: $(READY) $(SIMULATED)  ## train and test HypBrain [SUBJ=1,2 DATA=DIR PRESET=NAME DEVICES=N OUT=DIR ARGS="..."]
	@$(BIN)/hypbrena fit --config $(call quote,$(PRESET)) --data.root $(call quote,$(ROOT)) \
		$(DEFAULTS) $(call option,--data.subjects,$(SUBJ)) \
		$(call option,--trainer.devices,$(DEVICES)) $(call option,--out,$(OUT)) $(ARGS)

test: $(READY)  ## run the tests
	$(BIN)/pytest --numprocesses 2 --quiet

lint: $(READY)  ## check style and types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(READY)  ## time a training step beside the model as printed
	$(BIN)/python -m benchmarks.step $(ARGS)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	@touch $@

simulated/nsd: | $(READY)
	@$(BIN)/hypbrena simulate nsd $@ --subjects 1,2,3,4,5,6,7,8
