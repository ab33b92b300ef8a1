# Parselmouth, for formants, has no build for Python 3.15.
PYTHON ?= $(or $(shell command -v python3.14),python3)
WORKERS ?= 2
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install demo test lint bench gpu-check

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/embstore demo

# Reordered by their number of tests, the slowest files would come last and leave a core idle.
test: $(INSTALLED)
	$(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	if command -v tsc >/dev/null; then tsc --project embstore/service/explore/page/jsconfig.json; fi

# These two variables hold OpenBLAS to an old kernel, which would slow the baselines.
TIMING := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python

bench: $(INSTALLED)
	$(TIMING) -m benchmarks $(ARGS)

gpu-check: $(INSTALLED)
	$(TIMING) -m benchmarks._gpu_check
