PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
TOOLS := .venv/tools-ready
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile
READERS := $(shell find harness -name '*.cpp' -o -name '*.h' -o -name CMakeLists.txt)
FUZZ_SECONDS ?= 60

# Every test starts the commands anew, and would compile them anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: .venv demo test test-slow test-real test-rocm lint bench fuzz clean

demo: $(READY)
	@echo "== Output of the real profiler, written from mock GPU readings"
	$(BIN)/validate --rules gpu-connect traces/gpu-connect-legacy
	@echo
	@echo "== Build, launch and check on a simulated machine"
	$(BIN)/validate --rules gpu-connect --simulate

test: $(TOOLS)
	$(BIN)/python -m pytest -q -n auto -m "not slow and not real" -rsfE

# More workers than cores, since many of these tests wait for a workload that rests.
test-slow: $(TOOLS)
	$(BIN)/python -m pytest -q -n $$(($$(nproc) + 2)) --dist loadgroup -m slow -rsfE

test-real: $(TOOLS)
	$(BIN)/python -m pytest -q -m real -rsfE

# Not in CI: it needs root, and its first run fetches a Debian system of 6 GB.
test-rocm: $(TOOLS)
	bash tests/apps/in_debian_unstable.sh hipcc --version
	$(BIN)/python -m pytest -q -rsfE tests/apps/current_rocm.py

lint: $(TOOLS)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# BENCH takes the flags of benchmarks/run.py, such as the paths of the tools to compare with.
bench: $(TOOLS)
	$(BIN)/python benchmarks/run.py $(BENCH)

fuzz:
	bash tests/perfetto/fuzz/run.sh $(FUZZ_SECONDS)

.venv: $(TOOLS)

clean:
	rm -rf .venv .cache build

$(READY): pyproject.toml $(READERS)
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

$(TOOLS): pyproject.toml $(READERS)
	$(PYTHON) -m venv .venv
	$(PIP) --editable ".[dev]"
	touch $(READY) $@
