# Each target sets up .venv with what it needs.
PYTHON ?= python3

.PHONY: demo test lint bench

demo: .venv/with-run
	.venv/bin/streamod demo

test: .venv/with-test
	.venv/bin/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/with-lint
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

bench: .venv/with-bench
	.venv/bin/python benchmarks/speed.py $(ARGS)

.venv/bin/pip:
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml | .venv/bin/pip
	.venv/bin/pip install --quiet --editable '.$(if $(filter run,$*),,[$*])'
	touch $@
