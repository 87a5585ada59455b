# make venv creates the virtual environment of the tests, benchmarks and linters, with the pinned
# packages. A target that runs $(PYTEST) or $(VENV_PYTHON) lists `venv` as a prerequisite.

PYTHON_VERSION := $(file < .python-version)
PYTHON ?= python$(PYTHON_VERSION)

# Exported, so that the builds in subdirectories of $(BUILD) share one environment.
export BATCHRSA_VENV ?= $(abspath $(BUILD))/venv
VENV_PYTHON = $(BATCHRSA_VENV)/bin/python

.PHONY: check-python venv lint-venv
venv: $(BATCHRSA_VENV)/requirements.ok
lint-venv: $(BATCHRSA_VENV)/lint-requirements.ok

check-python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < ($(subst .,$(COMMA),$(PYTHON_VERSION))))' || { \
		echo "Python $(PYTHON_VERSION) or later is required, and PYTHON=$(PYTHON) is missing or" \
			"older. See docs/building.md." >&2; exit 1; }

# Tests run this interpreter as other users, who cannot follow a version manager's symbolic links
# through a home directory. The environment is therefore created from the resolved path.
$(BATCHRSA_VENV)/python-$(PYTHON_VERSION).ok: | check-python
	"$$($(PYTHON) -c 'import os, sys; print(os.path.realpath(sys.executable))')" -m venv --clear $(@D)
	@touch $@

$(BATCHRSA_VENV)/%.ok: tests/%.txt $(BATCHRSA_VENV)/python-$(PYTHON_VERSION).ok
	$(VENV_PYTHON) -m pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

# mypy reads the types of the tests' packages, and two pip processes must not run at once.
$(BATCHRSA_VENV)/lint-requirements.ok: $(BATCHRSA_VENV)/requirements.ok
