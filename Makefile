# h5py has no build for Python 3.15 yet.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint install peers

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/msf demo

# Other trackers and the reference scorer bring their own OpenCV, so they get their own environment.
peers: build/peers/.installed

build/peers/.installed:
	$(PYTHON) -m venv build/peers
	build/peers/bin/pip install --quiet trackeval==1.3.0 trackers==2.6.1
	touch $@

# A process for each core is faster than threads within each test.
test: install peers
	$(BIN)/python -m compileall -q cli.py pipeline decoders
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# The package is the repository's root, so the import linter and mypy are shown it under its import name.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/source/msf && ln -sf $(CURDIR)/cli.py $(CURDIR)/pipeline $(CURDIR)/decoders build/source/msf/
	PYTHONPATH=build/source $(BIN)/lint-imports --no-cache
	MYPYPATH=build/source $(BIN)/mypy --strict -m msf.cli -p msf.pipeline -p msf.decoders
