PYTHON ?= python3
BIN := .venv/bin
# pip would compile every module of every package, most of which are never imported. Hence --no-compile.

.PHONY: demo test lint pytest

demo: .venv/.installed
	$(BIN)/startwin demo

test: .venv/.developing
	$(MAKE) --jobs=2 lint pytest

pytest: .venv/.developing
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal

lint: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --constraint constraints.txt --no-compile --editable .
	touch $@

.venv/.developing: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --constraint constraints.txt --no-compile --editable '.[dev]'
	touch $@ .venv/.installed
