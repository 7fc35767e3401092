PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
HOSTS := tests/real_hosts

.PHONY: demo test lint test-hosts soak fuzz bench

demo: .venv/.base
	@$(BIN)/claw-bridge demo

test: .venv/.test
	$(BIN)/pytest -q -n 4

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-hosts: .venv/.test $(HOSTS)/node_modules/.installed
	$(HOSTS)/run $(BIN)/pytest -q -n 2 $(HOSTS)

soak: .venv/.test
	$(BIN)/python -m tests.soak $(ARGS)

fuzz: .venv/.fuzz
	$(BIN)/python -m tests.fuzz frames $(ARGS)
	$(BIN)/python -m tests.fuzz requests $(ARGS)

bench: .venv/.test
	$(BIN)/python -m benchmarks $(ARGS)

.venv/.base: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed, as in: make PYTHON=python3.12" or 0)'
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	@touch $@

.venv/.%: .venv/.base
	$(PIP) --editable '.[$*]'
	@touch $@

$(HOSTS)/node_modules/.installed: $(HOSTS)/package.json
	cd $(HOSTS) && npm install --no-audit --no-fund --no-package-lock
	@touch $@
