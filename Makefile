PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test bench bench-score bench-scale bench-quality reference

demo: $(VENV)/installed-demo
	$(BIN)/seqlens demo

test: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 2 --dist worksteal

# The benchmarks read their data from the folder in SEQLENS_DATA. benchmarks/README.md lists the other suites.
bench: $(VENV)/installed-dev
	$(BIN)/python -m benchmarks speed; status=$$?; $(BIN)/python -m benchmarks paths && exit $$status

bench-score: $(VENV)/installed-dev
	$(BIN)/python -m benchmarks score

bench-scale: $(VENV)/installed-dev
	$(BIN)/python -m benchmarks scale

bench-quality: $(VENV)/installed-dev
	$(BIN)/python -m benchmarks quality

reference: $(VENV)/installed-dev
	$(BIN)/python docs/options.py > docs/reference/options.md
	$(BIN)/python tests/compatibility/surface.py
	$(BIN)/python tests/unicode_table.py

$(VENV)/installed-%: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@
