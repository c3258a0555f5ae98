# Every target sets up .venv first if it is missing. None needs root or a system MPI.
RELEASE := $(shell cat .python-version)
PYTHON ?= python$(RELEASE)
RANKS ?= 8

.PHONY: setup train test quick lint

setup: .venv/installed

train: setup
	.venv/bin/mpirun -np $(RANKS) .venv/bin/python run_scripts/run_trpo.py --env Walker2d $(ARGS)

test: setup
	.venv/bin/python -m pytest -n 2 --dist worksteal $(ARGS)

quick: lint
	.venv/bin/python -m pytest -n 2 -m "not training" $(ARGS)

lint: setup
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

.venv/installed: requirements.txt setup.py .python-version
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	@.venv/bin/python -V | grep -qF ' $(RELEASE).' || { echo '.venv is not of Python $(RELEASE): remove it, and run make again.'; exit 1; }
	.venv/bin/python -m pip install --quiet -r requirements.txt -e .
	touch $@
