# make test-newest [NEWEST_OPENSSL=DIR] builds everything against a newer OpenSSL than the
# system's, and runs the tests that depend on its version. Without DIR, which holds its bin, include
# and lib, micromamba fetches conda-forge's. With neither, the suite is skipped.

NEWEST_FETCHED := $(abspath $(BUILD))/conda-openssl
NEWEST_OPENSSL ?= $(if $(shell command -v micromamba),$(NEWEST_FETCHED))
NEWEST_PREFIX = $(abspath $(NEWEST_OPENSSL))
NEWEST_BUILD = $(abspath $(BUILD))/with-$(notdir $(NEWEST_PREFIX))
NEWEST_LIBS = $(foreach lib,lib64 lib,-L$(NEWEST_PREFIX)/$(lib) -Wl,-rpath,$(NEWEST_PREFIX)/$(lib))
NEWEST_VARIABLES = BUILD=$(NEWEST_BUILD) CFLAGS=-O1 CPPFLAGS="-isystem $(NEWEST_PREFIX)/include" \
	LDFLAGS="$(NEWEST_LIBS)"
THOROUGH_SUITES += test-newest

# Two suites that run concurrently may both need it.
$(NEWEST_FETCHED)/bin/openssl:
	@mkdir -p $(BUILD)
	flock $(NEWEST_FETCHED).lock sh -c "test -x $@ || micromamba create --quiet --yes \
		--prefix $(NEWEST_FETCHED) --override-channels --channel conda-forge 'openssl>=4'"

.PHONY: test-newest
ifeq ($(NEWEST_OPENSSL),)
test-newest:
	@$(call skip_suite,test-newest needs NEWEST_OPENSSL=DIR or micromamba in PATH)
else
# A client that has X25519MLKEM768, for the benchmarks. The sub-make decides whether it is current.
.PHONY: $(NEWEST_BUILD)/bin/batchrsa-loadgen
$(NEWEST_BUILD)/bin/batchrsa-loadgen: $(NEWEST_PREFIX)/bin/openssl
	$(MAKE) $(NEWEST_VARIABLES) $@

# The kernels know nothing of OpenSSL, and take longest to compile.
test-newest: $(NEWEST_PREFIX)/bin/openssl all venv
	mkdir -p $(NEWEST_BUILD)/obj/crypto
	cp -ru $(BUILD)/obj/crypto/kernel $(NEWEST_BUILD)/obj/crypto
	$(MAKE) $(NEWEST_VARIABLES) test-programs unit-programs run-test_handshake
	BATCHRSA_PROVIDER_BUILD=$(NEWEST_BUILD) BATCHRSA_OPENSSL=$(NEWEST_PREFIX)/bin/openssl \
		$(PYTEST) -n 0 $(addprefix tests/system/clients/test_provider,.py _cms.py _config.py) \
		$(PYTEST_FLAGS)
	BATCHRSA_BUILD=$(NEWEST_BUILD) BATCHRSA_OPENSSL=$(NEWEST_PREFIX)/bin/openssl \
		$(VENV_PYTHON) -B -m pytest $(PYTEST_RESULTS) -k "not more_primes" $(PYTEST_FLAGS) \
		tests/system/crypto/test_key_files.py tests/system/crypto/test_key_formats.py
endif
