# Needs Python 3.11 or later, git and make, and for the tests npm. Everything else goes into .venv and .downloads.
PYTHON ?= python3
BIN := .venv/bin
FOR_TESTS := .venv/.dev .venv/.node .downloads/api.github.com.json
# Only the few modules that the tests import get compiled, and each of them once.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: bench demo test test-all lint

demo: .venv/.demo
	@$(BIN)/rienda demo

test: $(FOR_TESTS)
	$(BIN)/pytest -n auto --dist worksteal -q

test-all: $(FOR_TESTS)
	PATH="$$PATH:$(CURDIR)/.venv/node/node_modules/.bin" $(BIN)/pytest -n auto --dist worksteal -q -m 'not real_model'

# ONLY="session mcp" picks parts, and FILES=FOLDER gives the checkout its files: see benchmarks/bench.py.
bench: .venv/.dev
	$(BIN)/python benchmarks/bench.py $(ONLY) $(if $(FILES),--files "$(FILES)")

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
	$(BIN)/pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python .venv --constraint constraints.txt --editable '.[all,dev]'
	-@$(BIN)/pytest --collect-only --quiet >/dev/null  # or every worker compiles the same modules at once
	@touch $@

.venv/.node: | $(BIN)/pip
	npm install --silent --no-audit --no-fund --prefix .venv/node \
		typescript-language-server@5.3.0 typescript@5.9.3 pyright@1.1.414 acpx@0.1.15
	@touch $@

# GitHub's description of its API, against which the tests' stand-in is validated.
.downloads/api.github.com.json:
	mkdir -p .downloads
	cd .downloads && npm pack --silent @octokit/openapi@24.0.0
	tar -xzOf .downloads/octokit-openapi-24.0.0.tgz package/generated/api.github.com.json > $@.part
	mv $@.part $@ && rm .downloads/*.tgz
