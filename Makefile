# make demo                 segment a synthesized song
# make demo SONG=file.mp3   segment your own
# make test                 run all tests
# make test-fast            run the tests that are not marked slow
# make lint                 check style, types and imports; the viewer's linter needs Node.js
#
# Each target installs its requirements into .venv, with the Python version that .python-version names.
# PYTHON=/path/to/python selects another interpreter for a new .venv.

PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
SHELL := bash
BIN := .venv/bin
PACKAGING := setup.cfg setup.py pyproject.toml $(wildcard startup/*)
DEMO := .venv/demo.wav
VIEWER := msaf_scluster/viewer/web
MISSING_PYTHON := $(PYTHON) was not found: install Python $(PYTHON_VERSION) from python.org or with \
	"uv python install $(PYTHON_VERSION)", or pass PYTHON=/path/to/python

# The name reaches the command through the environment, so that neither make nor the shell reads it as code.
override SONG := $(or $(value SONG),$(DEMO))
export SONG

.PHONY: demo test test-fast lint
.DELETE_ON_ERROR:

demo: .venv/installed $(DEMO)
	@$(BIN)/msaf-scluster segment -- "$${SONG/#\~\//$$HOME/}"

test: .venv/installed-test
	$(BIN)/python -m pytest

test-fast: .venv/installed-test
	$(BIN)/python -m pytest -m 'not slow'

lint: .venv/installed-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm --prefix $(VIEWER) ci
	npm --prefix $(VIEWER) run lint

# The file name holds the version, so an environment of an earlier Python is replaced.
VENV := .venv/python-$(PYTHON_VERSION)

$(VENV):
	$(if $(shell $(PYTHON) -c 'print(1)' 2>/dev/null),,$(error $(MISSING_PYTHON)))
	$(PYTHON) -m venv --clear .venv
	@touch $@

.venv/installed: $(PACKAGING) $(VENV)
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-%: $(PACKAGING) $(VENV)
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@ .venv/installed

$(DEMO): msaf_scluster/demo.py | .venv/installed
	@$(BIN)/python -c 'import soundfile; from msaf_scluster import demo; soundfile.write("$@", demo.synthesise()[0], demo.SAMPLE_RATE)'
