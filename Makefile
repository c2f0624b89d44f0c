# Every target sets up what it needs. `make help` lists them.

PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/installed

MAKEFLAGS += --no-builtin-rules
COMMA := ,

# One shell word, whatever spaces or quotes a path holds.
quote = '$(subst ','\'',$(1))'
option = $(if $(2),$(1) $(call quote,$(2)))

# $(call recent,INTERPRETER,NEXT STEP)
recent = $(1) -c 'import sys; sys.exit(sys.version_info < (3, 14))' || \
	{ echo "$(1) is not Python 3.14 or later. $(2)" >&2; exit 1; }

# A DATA that is given, even an empty one, is never replaced by a simulation.
ifeq ($(origin DATA),undefined)
SUBJ ?= $(if $(filter brena-loso,$(PRESET)),1$(COMMA)2$(COMMA)3,1)
NSD := simulated/nsd
# Raw EEG is large, so only the subjects that are asked for are simulated.
EEG := simulated/things-eeg-$(shell printf %s $(call quote,$(SUBJ)) | tr -cs 0-9 -)
SMALL := -small
PIXELS := --data.backbone pixels --data.grid 2
endif

# $(call fit,PRESET,SIMULATED DATA)
fit = $(BIN)/hypbrena fit --config $(call quote,$(or $(PRESET),$(1)$(SMALL))) \
	--data.root $(call quote,$(or $(2),$(DATA))) $(PIXELS) \
	$(call option,--data.subjects,$(SUBJ)) $(call option,--trainer.devices,$(DEVICES)) \
	$(call option,--out,$(OUT)) $(if $(filter-out 0 false no off,$(WANDB)),--wandb true) $(ARGS)

.PHONY: help install train-hyp train-brena test lint bench

help:  ## list the targets
	@sed -n 's/^\([a-z-]*\):.*## /make \1: /p' Makefile

install: $(READY)  ## make .venv with the tested versions

train-hyp: $(READY) $(NSD)  ## train and test HypBrain [SUBJ=1,2 DATA=DIR PRESET=NAME DEVICES=N OUT=DIR WANDB=1 ARGS="..."]
	@$(call fit,hypbrain,$(NSD))

train-brena: $(READY) $(EEG)  ## the same for BRENA
	@$(call fit,brena,$(EEG))

test: $(READY)  ## run the tests
	$(BIN)/pytest --numprocesses 2 --dist worksteal --quiet

lint: $(READY)  ## check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(READY)  ## time each feature beside a baseline [ARGS="--only NAME"]
	$(BIN)/python -m benchmarks $(ARGS)

$(READY): pyproject.toml constraints.txt
	@test -e $(BIN)/pip || { $(call recent,$(PYTHON),Name one with PYTHON=PATH.); $(PYTHON) -m venv $(VENV); }
	@$(call recent,$(BIN)/python,Remove $(VENV) and run make again.)
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	@touch $@

simulated/nsd: | $(READY)
	@$(BIN)/hypbrena simulate nsd $@ --subjects 1,2,3,4,5,6,7,8

simulated/things-%: | $(READY)
	@$(BIN)/hypbrena simulate things-eeg $@ $(call option,--subjects,$(SUBJ))
