PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: test test-operators test-operators-bounds test-windows test-unit test-latest lint demo sandbox bench bench-latest generate manual picture example

# The tests are compiled once, by a first collection, and not by each worker.
test test-latest test-unit: export PYTHONDONTWRITEBYTECODE =
test-latest: export KSTALE_SANDBOX_RELEASE = latest
test-latest: ARGS ?= tests/cluster

test test-latest: $(INSTALLED)
	$(BIN)/python -m tests.sandbox.tools
	-$(BIN)/pytest --collect-only >/dev/null
	$(BIN)/pytest --numprocesses 8 --dist loadfile --no-loadscope-reorder $(ARGS)

test-operators: $(INSTALLED)
	$(BIN)/python -m tests.sandbox.tools --operators
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(or $(ARGS),tests/operators/test_*.py)

test-operators-bounds: $(INSTALLED)
	$(BIN)/python -m tests.sandbox.tools --operators
	$(BIN)/python -m tests.operators.repeated $(ARGS)

test-windows: $(INSTALLED)
	$(BIN)/pytest $(or $(ARGS),tests/windows/test_*.py)

test-unit: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(or $(ARGS),tests/unit)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: $(INSTALLED)
	@$(BIN)/python -m tests.sandbox.demo

sandbox: $(INSTALLED)
	@$(BIN)/python -m tests.sandbox.explore

bench: $(INSTALLED)
	$(BIN)/python -m tests.bench $(ARGS)

bench-latest: export KSTALE_SANDBOX_RELEASE = latest
bench-latest: bench

generate: $(INSTALLED)
	$(BIN)/python -m tests.manual.generate

manual: $(INSTALLED)
	$(BIN)/python -m tests.manual.outputs

picture: $(INSTALLED)
	$(BIN)/python -m tests.manual.picture

example: $(INSTALLED)
	$(BIN)/python -m tests.sandbox.broken

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
