# make lint. Each check is a target too, such as lint-python or $(BUILD)/tidy/common/ct.c.ok.

find_sources = $(sort $(shell find $(1) -type f \( $(2) \) -not -path '*/build/*'))
SOURCE_FOLDERS := $(call find_files,bench cli client-lib common conf crypto daemon docs \
	loadgen nginx-module proto systemd tests tools)
C_FILES := $(call find_sources,$(SOURCE_FOLDERS),-name '*.c' -o -name '*.h')
TIDY_CONFIGS := .clang-tidy $(call find_sources,$(SOURCE_FOLDERS),-name .clang-tidy)
SHELL_SCRIPTS = $(shell grep -rlE --exclude='*.md' '^.!(/usr)?/bin/(env )?(ba)?sh' $(SOURCE_FOLDERS) .ci debian)
TYPED_PYTHON += $(call find_files,tools/*.py bench/*.py bench/topics/*.py) \
	tests/support/harness.py tests/support/tls/nginx.py tests/support/hosts/fleet.py

CLANG_FORMAT ?= clang-format-22
CLANG_TIDY ?= clang-tidy-22
tidy = $(patsubst %,$(BUILD)/tidy/%.ok,$(1))

.PHONY: lint lint-format lint-tidy lint-python lint-shell lint-man lint-extra

lint: check-python
	@tools/packages install build nginx test lint
	@$(PARALLEL_MAKE) --keep-going lint-layers lint-format lint-python lint-shell lint-man lint-extra lint-tidy
	@echo "Lint is clean."

lint-format:
	$(CLANG_FORMAT) --dry-run --Werror $(C_FILES)

lint-tidy: $(call tidy,$(filter %.c,$(C_FILES)))

$(BUILD)/tidy/%.ok: % $(TIDY_CONFIGS) $(filter %.h,$(C_FILES)) | $(GENERATED)
	@mkdir -p $(@D)
	$(CLANG_TIDY) --quiet $< -- $(PROJECT_CPPFLAGS) -U_FORTIFY_SOURCE $(C_STANDARD) $(WARNINGS) \
		-fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=50000 $(TIDY_FLAGS)
	@touch $@

lint-python: lint-venv
	$(BATCHRSA_VENV)/bin/ruff format --no-cache --check --quiet .
	$(BATCHRSA_VENV)/bin/ruff check --no-cache --quiet .
	$(BATCHRSA_VENV)/bin/mypy --cache-dir $(BUILD)/mypy --no-error-summary $(TYPED_PYTHON)

lint-shell:
	shellcheck $(SHELL_SCRIPTS)

# groff warns without failing.
lint-man:
	! groff -man -ww -z docs/man/* 2>&1 | grep .
