PYTHON ?= python3
VENV ?= .venv
TESTS ?=

.PHONY: demo test lint

demo: $(VENV)/ready
	@$(VENV)/bin/python examples/demo.py

test: $(VENV)/ready
	$(VENV)/bin/python -m pytest -q -n auto --maxprocesses 8 --dist worksteal $(TESTS)

lint: $(VENV)/ready
	$(VENV)/bin/python -m pip install --quiet --editable ".[lint]"
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy --strict

$(VENV)/ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --editable ".[test]"
	@touch $@
