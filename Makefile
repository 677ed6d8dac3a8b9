PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint docs wheel bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@

demo: install
	$(BIN)/bench demo

# The real ACP agents, which the tests skip without npm. Codex's binary is an optional dependency.
tests/node/node_modules: tests/node/package.json
	-npm install --prefix tests/node --ignore-scripts --no-package-lock --no-audit --no-fund --loglevel=error && touch $@

test: install tests/node/node_modules
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 3 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python docs/generate.py

wheel: install
	.ci/try-wheel

bench: install
	$(BIN)/python benchmarks/speed.py
