PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test check docs bench lock prices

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
