PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# A side environment borrows the main one's pip. It imports little of what it installs, so nothing is compiled ahead.
SIDE_PIP = $(BIN)/python -m pip --python $(@D)/bin/python install --quiet --disable-pip-version-check --no-compile
HOSTS := tests/real_hosts

# Each of the tests' workers would otherwise compile every test, and Hypothesis too.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test lint test-lowest test-hosts transcripts catalogs test-voice soak fuzz bench

demo: .venv/.base
	@$(BIN)/claw-bridge demo

# The tests that start no bridge, for each small step.
quick: .venv/.test
	$(BIN)/pytest -q -n 2 tests/unit $(ARGS)

test: .venv/.test
	$(BIN)/pytest -q -n 6 --dist worksteal

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The same tests, with the oldest version of each dependency that pyproject.toml allows.
test-lowest: .venv/lowest/.installed
	.venv/lowest/bin/pytest -q -n 4 $(ARGS)

test-hosts: .venv/.test $(HOSTS)/node_modules/.installed
	$(HOSTS)/run $(BIN)/pytest -q -n 3 $(HOSTS) $(ARGS)

# Records afresh what `make test` replays. ARGS='-k codex' records only some.
transcripts: .venv/.test $(HOSTS)/node_modules/.installed
	$(HOSTS)/run $(BIN)/pytest -q -n 2 tests/transcripts/record.py $(ARGS)

# Brings each translation catalog up to date with the source. ARGS=es starts a new one.
catalogs: .venv/.base
	$(BIN)/python -m tests.catalogs $(ARGS)

test-voice: .venv/voice/whisper-tiny/model.bin
	.venv/voice/bin/pytest -q tests/voice

soak: .venv/.test
	$(BIN)/python -m tests.soak $(ARGS)
	$(BIN)/python -m tests.soak_hosted $(ARGS)
	$(BIN)/python -m tests.soak_live $(ARGS)
	$(BIN)/python -m tests.soak_attached $(ARGS)

fuzz: .venv/.fuzz
	set -e; for target in frames requests events mcp answers commands hooks replies calls; do $(BIN)/python -m tests.fuzz $$target $(ARGS); done

bench: .venv/.test $(HOSTS)/node_modules/.installed
	$(HOSTS)/run $(BIN)/python -m benchmarks $(ARGS)

.venv/.base: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed, as in: make PYTHON=python3.12" or 0)'
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	@touch $@

.venv/.%: .venv/.base
	$(PIP) --editable '.[$*]'
	@touch $@

.venv/lowest/.installed: .venv/.base
	$(PYTHON) -m venv --without-pip .venv/lowest
	sed -n '/^dependencies/,/^]/s/^ *"\(.*\)>=\(.*\)",$$/\1==\2/p' pyproject.toml > .venv/lowest/pins.txt
	$(SIDE_PIP) -c .venv/lowest/pins.txt --editable '.[test]'
	@touch $@

.venv/voice/.installed: .venv/.base
	$(PYTHON) -m venv --without-pip .venv/voice
	$(SIDE_PIP) --editable '.[test,voice,test-voice]'
	@touch $@

.venv/voice/whisper-tiny/model.bin: .venv/voice/.installed
	.venv/voice/bin/ct2-transformers-converter --model openai/whisper-tiny --output_dir $(@D) --force \
		--quantization int8 --copy_files tokenizer.json preprocessor_config.json

$(HOSTS)/node_modules/.installed: $(HOSTS)/package.json
	cd $(HOSTS) && npm install --no-audit --no-fund --no-package-lock
	@touch $@
