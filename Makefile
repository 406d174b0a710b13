# Needs Python 3.11 or later, git and make. Everything else goes into .venv.
PYTHON ?= python3
BIN := .venv/bin
# Only the few modules that the tests import get compiled, and each of them once.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all lint

demo: .venv/.demo
	@$(BIN)/rienda demo

test: .venv/.dev
	$(BIN)/pytest -n auto --dist worksteal -q

test-all: .venv/.dev
	$(BIN)/pytest -n auto --dist worksteal -q -m 'not real_model'

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml constraints.txt | $(BIN)/pip
	@$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[local]'
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[acp,cluster,codemode,dev,library,local,slack,web]'
	@touch $@
