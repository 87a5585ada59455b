# make test-current builds on Debian testing, with warnings as errors, and runs the system tests
# that depend on the release of nginx, OpenSSL, HAProxy or certbot. It needs root.
#
#   make test-current CURRENT_TESTS=tests/system/nginx PYTEST_FLAGS="-k quic"

CURRENT_TEST_NAMES := nginx haproxy key_servers certbot provider cooperative_client loadgen_tls \
	implicit_rejection key_files key_formats
CURRENT_TESTS ?= $(sort $(call find_files,tests/system/nginx/test_*.py \
	tests/system/clients/test_pkcs11*.py $(CURRENT_TEST_NAMES:%=tests/system/*/test_*%*.py)))
THOROUGH_SUITES += test-current

.PHONY: test-current current-system
test-current:
ifeq ($(shell id -u),0)
	@tools/packages install current-host
	tests/current/run $(BUILD) make --no-print-directory --silent current-system JOBS=$(JOBS) \
		BUILD=$(abspath $(BUILD))/current WERROR=1 CFLAGS=-O2 DEVICE_LIBRARIES= \
		CURRENT_TESTS='$(CURRENT_TESTS)' PYTEST_FLAGS='$(subst ','\'',$(PYTEST_FLAGS))'
else
	@$(call skip_suite,test-current needs root)
endif

# Runs inside the root.
current-system:
	$(PARALLEL_MAKE) test-programs
	dpkg-query --show nginx openssl haproxy
	$(PYTEST) --durations=10 $(CURRENT_TESTS) $(PYTEST_FLAGS)
