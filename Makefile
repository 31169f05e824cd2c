# Every target does its own set-up. Python alone lives in .venv; Python with R in .conda.
PYTHON ?= python3
CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda)

VENV := .venv/bin
PIP_INSTALL := $(VENV)/python -m pip install --quiet -c constraints.txt
IN_CONDA := $(CONDA) run -p "$(CURDIR)/.conda"
ADDITIONS := $(if $(CONDA),with-r,without-r)

.PHONY: demo test test-with-r test-without-r test-python lint lab lab-with-r lab-without-r

demo: .venv/.core
	$(VENV)/sdmkit demo --overwrite

test: test-$(ADDITIONS)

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

.venv/.core: pyproject.toml constraints.txt
	test -x $(VENV)/python || $(PYTHON) -m venv .venv
	$(PIP_INSTALL) -e .
	touch $@

.venv/.test .venv/.lab: .venv/.%: .venv/.core
	$(PIP_INSTALL) -e ".[$*]"
	touch $@

.conda/.ready: environment.yml pyproject.toml
	rm -rf .conda
	$(CONDA) env create --yes --quiet -p "$(CURDIR)/.conda" -f environment.yml
	$(IN_CONDA) python -m pip install --quiet --no-deps --no-build-isolation -e .
	$(IN_CONDA) python -m pip install --quiet -c constraints.txt playwright  # conda-forge's is for Node
	touch $@
