PYTHON ?= python3
BIN := .venv/bin
LOWEST ?= .venv-lowest

.PHONY: demo serve test kernels lint benchmark lowest

# As in a worker, glibc keeps freed pages, since fresh ones are slow to touch.
test kernels lint: export MALLOC_MMAP_THRESHOLD_ = 33554432
test kernels lint: export MALLOC_TRIM_THRESHOLD_ = 268435456
test kernels lint: export THP_MEM_ALLOC_ENABLE = 1

demo: .venv/server.installed
	$(BIN)/attractor demo

serve: .venv/server.installed
	$(BIN)/attractor serve

test: .venv/test.installed
	$(BIN)/pytest --numprocesses 3 --dist loadfile

# Every Triton kernel: run in the interpreter, or on a GPU if there is one, and compiled for two kinds of card.
kernels: .venv/test.installed
	$(BIN)/pytest tests/kernels

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/peers.installed
	$(BIN)/python -m benchmarks $(CASES)

# The oldest version of each dependency that pyproject.toml allows, beside the newest test tools.
lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install uv
	$(LOWEST)/bin/uv pip install --python $(LOWEST) --resolution lowest-direct --editable '.[server]'
	$(LOWEST)/bin/uv pip freeze --python $(LOWEST) --exclude-editable > $(LOWEST)/versions.txt
	$(LOWEST)/bin/uv pip install --python $(LOWEST) --constraint $(LOWEST)/versions.txt --editable '.[test]'
	$(LOWEST)/bin/pytest $(TESTS)

.venv/%.installed: pyproject.toml constraints.txt
	@$(or $(wildcard $(BIN)/python),$(PYTHON)) install.py .venv server $*
	@touch $@
