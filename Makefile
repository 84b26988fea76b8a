# Every target sets up .venv first if it needs to. ARGS passes flags through.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
RUN := $(BIN)/python -m f110_sb3
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
TASK = $(if $(SCENARIO),--scenario "$(SCENARIO)") $(ARGS)
CHOSEN = $(if $(ALGO),--algo $(ALGO)) $(TASK)
SUBJECT = $(if $(POLICY),"$(POLICY)") $(CHOSEN)

# TORCH=cpu or TORCH=cuda chooses torch's build on Linux. Left out, an installed torch is kept, and
# otherwise it is the CPU build.
TORCH ?=
TORCH_VERSION := $(shell sed -n 's/^torch==//p' constraints.txt)
TORCH_CPU_INDEX := https://download.pytorch.org/whl/cpu
CPU_TORCH := $(PIP) --no-deps "torch==$(TORCH_VERSION)+cpu"
INSTALL_TORCH_cpu := $(CPU_TORCH) 2>/dev/null || $(CPU_TORCH) --index-url $(TORCH_CPU_INDEX)
INSTALL_TORCH_cuda := $(PIP) "torch===$(TORCH_VERSION)"
INSTALL_TORCH_ := $(BIN)/python -m pip show --quiet torch 2>/dev/null || $(INSTALL_TORCH_cpu)

.DEFAULT_GOAL := help
.PHONY: help install stress attack falsify train eval video tune audit bytecode test test-quick lint format bench reference

$(VENV)/.torch-$(TORCH):
	$(if $(INSTALL_TORCH_$(TORCH)),,$(error TORCH is cpu or cuda))
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Set PYTHON=...")'
	@echo "Installing into $(VENV). This takes a few minutes, once."
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	test "$$(uname)" != Linux || $(INSTALL_TORCH_$(TORCH))
	rm -f $(VENV)/.torch-*
	touch $(VENV)/.torch- $@

$(VENV)/.installed: setup.cfg constraints.txt $(VENV)/.torch-$(TORCH)
	$(PIP) --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(PIP) --editable ".[dev]"
	touch $@

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-10s %s\n", $$1, $$2}' Makefile

install: $(VENV)/.installed ## set up .venv: TORCH=cuda for a GPU

stress: install ## grade your controller: DEFENDER=file.py:Name MAP=track.yaml BASELINE=old.py
	$(if $(DEFENDER),,$(error Name the controller, as in: make stress DEFENDER=file.py:Name))
	$(RUN) stress "$(DEFENDER)" $(if $(MAP),--map "$(MAP)") $(if $(BASELINE),--baseline "$(BASELINE)") $(TASK)

attack: install ## attack your controller: DEFENDER=file.py:Name MAP=track.yaml MINUTES=10
	$(if $(DEFENDER),,$(error Name the controller, as in: make attack DEFENDER=file.py:Name))
	$(RUN) attack "$(DEFENDER)" $(if $(MAP),--map "$(MAP)") $(if $(MINUTES),--minutes $(MINUTES)) $(TASK)

falsify: install ## search for failures: DEFENDER=file.py:Name MAP=track.yaml
	$(RUN) falsify $(if $(DEFENDER),"$(DEFENDER)") $(if $(MAP),--map "$(MAP)") $(TASK)

train: install ## train: ALGO=td3 SCENARIO=file.yaml
	$(RUN) train $(CHOSEN)

eval: install ## evaluate POLICY, by default the newest run
	$(RUN) evaluate $(SUBJECT)

video: install ## record POLICY, by default the newest run or the shipped attacker
	$(RUN) record $(SUBJECT)

tune: install ## search for better settings: ALGO=sac
	$(RUN) tune $(CHOSEN)

audit: install ## write the evidence report on POLICY
	$(RUN) audit $(SUBJECT)

# Tests start many processes, which are much slower without bytecode.
bytecode: $(VENV)/.installed-dev
	$(BIN)/python -m compileall -q f110_sb3 callbacks

test: bytecode ## run the tests
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal $(ARGS)

test-quick: bytecode ## run the tests that are not marked slow
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal -m "not slow" $(ARGS)

lint: $(VENV)/.installed-dev ## ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.installed-dev ## format the code
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: install ## measure speed: PEER=path/to/f1tenth_gym to compare
	$(BIN)/python benchmarks/speed.py $(if $(PEER),--peer "$(PEER)") $(ARGS)

reference: install ## regenerate the key reference and the JSON Schema
	$(BIN)/python docs/generate_reference.py
