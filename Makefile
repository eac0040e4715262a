PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo serve test lint benchmark

demo: .venv/server.installed
	$(BIN)/attractor demo

serve: .venv/server.installed
	$(BIN)/attractor serve

test: .venv/test.installed
	$(BIN)/pytest

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/peers.installed
	$(BIN)/python -m benchmarks $(CASES)

.venv/%.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[server,$*]'
	touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "attractor needs Python 3.11 or newer: make PYTHON=...")'
	$(PYTHON) -m venv .venv
