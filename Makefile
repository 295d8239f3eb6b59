# Every target sets up what it needs in .venv, and none needs root. docs/development.md lists them.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PYTEST := $(BIN)/pytest -n 2 --dist loadgroup
BUILD_INPUTS := pyproject.toml $(shell find csrc -type f -not -path 'csrc/tests/*')
C_FILES = $(shell find csrc examples benchmarks tests -name '*.[ch]')
NOW := $(shell date +%Y%m%d-%H%M%S)
extras = $(addprefix $(VENV)/.extra-,$(1))

.PHONY: run bench docs figures peers bench-peers more-workers setup setup-all
.PHONY: test test-slow test-atari test-c test-c-thread test-c-address test-c-aarch64
.PHONY: test-dm-control lint format clean
.NOTPARALLEL:
MAKEFLAGS += --no-print-directory

run: setup
	$(BIN)/envscale run $(ARGS)

bench: setup $(VENV)/.peer-envpool
	$(BIN)/envscale run sweep=bench out=outputs/bench-$(NOW) $(ARGS)
	$(BIN)/envscale report outputs/bench-$(NOW) --table ratios --where 'method!=separate'
	$(BIN)/envscale report outputs/bench-$(NOW) --table single --where pause=0
	$(BIN)/envscale report outputs/bench-$(NOW) --baseline separate \
	  --where method=native_sync,separate --where pause=0
	$(BIN)/envscale report outputs/bench-$(NOW) -o outputs/bench-$(NOW).html

# KEEP= names studies, or a script's Markdown, that replace those in benchmarks/results first.
docs: setup
	$(BIN)/python benchmarks/docs.py $(KEEP)

# Measures the tables that TABLES= names in benchmarks/tables.py again, and rewrites the page.
TABLES ?= all
figures: setup-all $(VENV)/.peer-envpool $(if $(filter all trainers rllib second-worker race,$(TABLES)),peers)
	$(BIN)/python benchmarks/docs.py --take $(TABLES)

peers: setup
	$(BIN)/python -m envscale.jobs.peers

bench-peers: peers
	$(BIN)/envscale run sweep=peers $(ARGS)

more-workers: peers
	$(BIN)/envscale run sweep=rllib_cartpole $(ARGS)
	$(BIN)/envscale run sweep=rllib_two_agents $(ARGS)

setup: $(VENV)/.installed

setup-all: setup $(call extras,test lint envpool playground jax rsl-rl sb3 torchrl train)

test: setup $(call extras,test)
	$(PYTEST) $(ARGS)

test-slow: setup-all
	$(PYTEST) -m 'slow and not alone' $(ARGS)
	$(BIN)/pytest -m alone $(ARGS)

test-atari: setup $(call extras,test sb3)
	ENVSCALE_ATARI_FRAMES=30000 ENVSCALE_ATARI_VARIANTS=all \
	  $(PYTEST) -m slow --timeout 0 tests/tasks/atari

test-dm-control: setup $(call extras,test)
	ENVSCALE_DM_CONTROL=all $(PYTEST) -m '' -k 'dm_control or pictures' --timeout 0 tests/pool tests/mujoco

test-c: test-c-thread test-c-address
test-c-thread: C_OPTIONS = -DES_SANITIZE=thread
test-c-address: C_OPTIONS = -DES_SANITIZE=address,undefined
test-c-aarch64: C_OPTIONS = -DCMAKE_BUILD_TYPE=Release -DCMAKE_SYSTEM_NAME=Linux \
  -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc \
  '-DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64;-L;/usr/aarch64-linux-gnu'
test-c-thread test-c-address test-c-aarch64: $(BIN)/cmake
	$(BIN)/cmake -S csrc -B build/$@ -DES_WERROR=ON $(C_OPTIONS)
	$(BIN)/cmake --build build/$@ --parallel 2
	$(BIN)/ctest --test-dir build/$@ --parallel 2 --output-on-failure --no-tests=error

lint: setup-all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(call extras,lint)
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(C_FILES)

clean:
	rm -rf build $(VENV)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
	  { echo "envscale needs Python 3.11 or later: try make PYTHON=python3.11" >&2; exit 2; }
	$(PYTHON) -m venv $(VENV)

$(BIN)/cmake: | $(BIN)/pip
	$(INSTALL) 'cmake>=3.26'

# pyhwloc has wheels only for Python 3.12 and later with glibc 2.34; lstopo or sysfs stands in.
$(VENV)/.installed: $(BUILD_INPUTS) | $(BIN)/pip
	@echo "Installing envscale in $(VENV)" >&2
	$(INSTALL) --editable .
	@$(BIN)/python -m compileall -q analysis conf jobs launcher slurm src
	@$(INSTALL) --only-binary :all: "pyhwloc>=3.0; python_version >= '3.12'" >/dev/null 2>&1 || true
	@touch $@

# The newest EnvPool may need a newer Python than envscale's, so it gets an interpreter of its own.
$(VENV)/.peer-envpool: | setup
	$(BIN)/python -m envscale.jobs.peers envpool
	@touch $@

# An extra's packages alone: `pip install .[extra]` would compile the library again.
$(VENV)/.extra-%: pyproject.toml | $(BIN)/pip
	@$(BIN)/python -c 'import tomllib; project = tomllib.load(open("$<", "rb"))["project"]; \
	  print(*project["dependencies"], *project["optional-dependencies"]["$*"], sep="\n")' > $@.txt
	$(INSTALL) --requirement $@.txt
	@# From Python 3.13 on, dm_control requires a package that has no wheel and that we never load.
	@! grep -q '^dm_control' $@.txt || $(INSTALL) --no-deps 'dm_control>=1.0.20'
	@mv $@.txt $@
