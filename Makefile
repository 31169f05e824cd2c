# Every target does its own set-up. Python alone lives in .venv; Python with R in .conda.
PYTHON ?= python3
CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda)

VENV := .venv/bin
IN_CONDA := $(CONDA) run -p "$(CURDIR)/.conda"
PIP_INSTALL := -m pip install --quiet -c constraints.txt
ADDITIONS := $(if $(CONDA),with-r,without-r)
NEEDED := $(shell cat .python-version)

# $(call require_python,PYTHON,REMEDY). Any old Python must be able to run the comparison.
require_python = $(1) -c 'import sys; sys.exit(sys.version_info < tuple(map(int, "$(NEEDED)".split("."))))' 2>/dev/null \
	|| { found=$$($(1) -V 2>&1) || found="missing or can't be run"; \
	echo "sdmkit needs Python $(NEEDED) or newer, but $(1) is $$found. $(2)" >&2; exit 1; }

.PHONY: demo test test-with-r test-without-r test-python lint lab lab-with-r lab-without-r

demo: .venv/.core
	$(VENV)/sdmkit demo --overwrite

test: test-$(ADDITIONS)

# A test that can't load R, or one of its packages, then fails instead of being skipped.
test-with-r: export SDMKIT_REQUIRE_R = true
# The R package's tests must not pick up another Python, such as an active virtual environment.
test-with-r: export RETICULATE_PYTHON = $(CURDIR)/.conda/bin/python
test-with-r: .conda/.ready
	$(IN_CONDA) python -m pytest
	$(IN_CONDA) Rscript -e 'found <- lintr::lint_package("r_bridge"); print(found); quit(status = length(found) > 0)'
	rm -rf build/r && mkdir -p build/r
	cd build/r && $(IN_CONDA) R CMD build ../../r_bridge
	cd build/r && $(IN_CONDA) R CMD check --no-manual --no-vignettes sdmkit_*.tar.gz
	! grep -E '^Status:.*(WARNING|ERROR)' build/r/sdmkit.Rcheck/00check.log

test-without-r: test-python
	@echo "Left out, as R needs micromamba, mamba or conda: tests/r, the R notebook, and the R package's checks."
	@test -z "$$CI"

test-python: .venv/.test
	$(VENV)/python -m pytest --without-r

lint: .venv/.test
	$(VENV)/ruff check .
	$(VENV)/ruff format --check .
	$(VENV)/mypy

lab: lab-$(ADDITIONS)

lab-with-r: .conda/.ready
	$(IN_CONDA) jupyter lab notebooks

lab-without-r: .venv/.lab
	$(VENV)/jupyter lab notebooks

$(VENV)/python:
	@$(call require_python,$(PYTHON),Install it and run: make PYTHON=python$(NEEDED) $(MAKECMDGOALS))
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml constraints.txt .python-version | $(VENV)/python
	@$(call require_python,$(VENV)/python,Delete the folder .venv and run make again.)
	$(VENV)/python $(PIP_INSTALL) -e .
	touch $@

.venv/.test .venv/.lab: .venv/.%: .venv/.core
	$(VENV)/python $(PIP_INSTALL) -e ".[$*]"
	touch $@

.conda/.created: environment.yml
	rm -rf .conda
	$(CONDA) env create --yes --quiet -p "$(CURDIR)/.conda" -f environment.yml
	touch $@

.conda/.ready: .conda/.created pyproject.toml constraints.txt
	$(IN_CONDA) python $(PIP_INSTALL) -e ".[r,test,lab]"
	touch $@
