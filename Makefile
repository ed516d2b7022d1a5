PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint install

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/msf demo

test: install
	$(BIN)/pytest

# The package is the repository's root, so mypy is shown it under its import name.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typecheck && ln -sfn ../.. build/typecheck/msf
	MYPYPATH=build/typecheck $(BIN)/mypy --strict -m msf.cli -p msf.pipeline -p msf.decoders
