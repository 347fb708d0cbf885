PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST_VENV ?= .venv-lowest

.PHONY: demo test test-lowest bench bench-score bench-scale bench-quality reference

# The two other extras are for the commands that the demo suggests.
demo: $(VENV)/installed-demo,export,serve
	$(BIN)/seqlens demo

test: $(VENV)/installed-dev $(VENV)/tried-kenlm
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 2 --dist worksteal

# Runs the tests with each dependency at its lower bound. The environment is large, because PyTorch brings CUDA.
test-lowest: $(LOWEST_VENV)/lowest.txt
	$(LOWEST_VENV)/bin/pytest --numprocesses 2 --dist worksteal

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
	PYTHONPATH=tests $(BIN)/python -m compatibility.surface
	$(BIN)/python tests/unicode_table.py

$(VENV)/installed-%: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@

# One test checks our ARPA files with KenLM, which pip builds from its source.
$(VENV)/tried-kenlm: constraints.txt | $(VENV)/installed-dev
	$(BIN)/pip install --constraint constraints.txt kenlm > $@.log 2>&1 \
		|| echo "KenLM was not built, so its test is skipped. It needs a C++ compiler; see $@.log."
	touch $@

$(LOWEST_VENV)/lowest.txt: pyproject.toml tests/lowest_versions.py
	test -x $(LOWEST_VENV)/bin/pip || $(PYTHON) -m venv $(LOWEST_VENV)
	$(LOWEST_VENV)/bin/python tests/lowest_versions.py > $@.new
	$(LOWEST_VENV)/bin/pip install --quiet --constraint $@.new --editable ".[dev]"
	mv $@.new $@
