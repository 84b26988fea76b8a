# Every target sets up .venv first if it needs to. ARGS passes flags through.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
RUN := $(BIN)/python -m f110_sb3
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
CHOSEN = $(if $(ALGO),--algo $(ALGO)) $(if $(SCENARIO),--scenario "$(SCENARIO)") $(ARGS)
SUBJECT = $(if $(POLICY),"$(POLICY)") $(CHOSEN)

.DEFAULT_GOAL := help
.PHONY: help install train eval video tune audit test lint format bench reference

$(VENV)/.installed: setup.cfg constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Set PYTHON=...")'
	@echo "Installing into $(VENV). This takes a few minutes, once."
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(PIP) --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(PIP) --editable ".[dev]"
	touch $@

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "  make %-10s %s\n", $$1, $$2}' Makefile

install: $(VENV)/.installed ## set up .venv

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

test: $(VENV)/.installed-dev ## run the tests
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal $(ARGS)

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
