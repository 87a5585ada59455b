# make test-release builds earlier releases from the git history, and tests the last one's programs
# and every one's stored files against the current build. Without that history, it is skipped.

FIRST_RELEASE := bc7dd00
LAST_RELEASE := abe2cfc
RELEASE_PREFIX := $(abspath $(BUILD))/release-
THOROUGH_SUITES += test-release

# The batchrsa command writes all stored files. Only the last release needs its other programs.
$(RELEASE_PREFIX)%/.built: RELEASE_PRODUCTS := bin/batchrsa
$(RELEASE_PREFIX)$(LAST_RELEASE)/.built: RELEASE_PRODUCTS := bin/batchrsa bin/batchrsa-loadgen \
	lib/libbatchrsa.so lib/libbatchrsa.so.0 lib/ossl-modules/batchrsa.so

$(RELEASE_PREFIX)%/.built:
	mkdir -p $(@D)
	git archive $* | tar -x -C $(@D)
	MAKEFLAGS= WERROR= $(MAKE) -C $(@D) BUILD=build CFLAGS=-O0 $(addprefix build/,$(RELEASE_PRODUCTS))
	touch $@

.PHONY: test-release
test-release: all venv
	@if git cat-file -e $(FIRST_RELEASE) 2>/dev/null; then \
		$(MAKE) $(patsubst %,$(RELEASE_PREFIX)%/.built,$(FIRST_RELEASE) $(LAST_RELEASE)) && \
		BATCHRSA_FIRST_RELEASE=$(RELEASE_PREFIX)$(FIRST_RELEASE) \
		BATCHRSA_LAST_RELEASE=$(RELEASE_PREFIX)$(LAST_RELEASE) \
		$(PYTEST) -n 0 tests/release $(PYTEST_FLAGS); \
	else \
		$(call skip_suite,test-release needs commit $(FIRST_RELEASE) in the git history); \
	fi
