PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST := $(VENV)/lowest
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test check docs bench lock lowest dist prices

demo: $(VENV)/.plain
	$(BIN)/python examples/expense_audit.py

test: check
	$(BIN)/pytest --numprocesses auto --dist loadfile $(TESTS)

check: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/mkdocs build --strict

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks

# Pins every package, for every platform and Python. Needs uv.
lock:
	uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-annotate --no-header --output-file constraints.txt

# Runs the tests that lean most on libraries, with each at the lowest version allowed. Needs uv.
lowest: TESTS ?= tests/tables tests/tools tests/guest tests/durable tests/observe tests/agent/test_loop.py \
	tests/sandbox/test_corpus.py tests/cli/test_errors.py tests/cli/test_pipes.py tests/mcp/test_tools.py \
	tests/ready_tools/test_sqlite.py tests/sandbox/test_stats_extra.py
lowest:
	uv venv --quiet --clear --seed --python $(PYTHON) $(LOWEST)
	uv pip compile pyproject.toml --quiet --python $(LOWEST) --extra all --resolution lowest-direct \
		--output-file $(LOWEST)/lowest.txt
	uv pip install --quiet --python $(LOWEST) --constraint $(LOWEST)/lowest.txt --editable ".[all,dev]"
	$(LOWEST)/bin/pytest -m "not docker" $(TESTS)

# Builds the sdist, and the wheel from it, into dist/, and checks both as the package index would. Needs uv.
dist:
	uv build --quiet --clear
	uvx twine check --strict dist/*

# Rewrites the table of model prices and windows from the pinned genai-prices.
prices: $(VENV)/.dev
	$(BIN)/python scripts/update_prices.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.plain: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing toolscript into $(VENV)"
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing toolscript, its extras and the $* tools into $(VENV)"
	$(INSTALL) --editable ".[all,$*]"
	@touch $@
