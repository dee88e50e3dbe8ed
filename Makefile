PYTHON ?= python3
BIN := .venv/bin
WHICH := not slow
# pip compiles on one core, and leaves out an editable install's own packages. A few libraries' files do not compile.
COMPILE := $(BIN)/python -W ignore -m compileall -qq -j 0 -x /tests/ .venv/lib startwin* agents twin bridge sumo_networks || true

.PHONY: demo test test-all lint pytest

demo: .venv/.installed
	$(BIN)/startwin demo

test: .venv/.developing
	$(MAKE) --jobs=2 lint pytest

test-all:
	$(MAKE) test WHICH=

pytest: .venv/.developing
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal -m "$(WHICH)"

lint: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --constraint constraints.txt --no-compile --editable .
	$(COMPILE)
	touch $@

.venv/.developing: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --constraint constraints.txt --no-compile --editable '.[dev]'
	$(COMPILE)
	touch $@ .venv/.installed
