# make test              the unit and system tests
# make test THOROUGH=1   also sanitizers, fuzzing, constant time and other processors, as in CI
#
# Every suite is a target that can be made alone.

# Under `make test`, each runner writes its results to a new file in BATCHRSA_TEST_RESULTS, for
# tools/suites.py. cmocka needs a name that does not exist yet.
ifdef BATCHRSA_TEST_RESULTS
new_results_file = "$$(mktemp --dry-run --tmpdir="$$BATCHRSA_TEST_RESULTS" XXXXXXXX.$(1))"
PYTEST_RESULTS = --junit-xml=$(call new_results_file,xml)
CMOCKA_RESULTS = CMOCKA_MESSAGE_OUTPUT=xml CMOCKA_XML_FILE=$(call new_results_file,xml)
GO_TEST_RESULTS = -json > $(call new_results_file,json)
SKIP_RESULTS = | tee $(call new_results_file,skip)
endif

# $(call skip_suite,REASON) is the recipe of a suite that cannot run on this machine.
skip_suite = echo "$(1)" $(SKIP_RESULTS)

PYTEST = BATCHRSA_BUILD="$(abspath $(BUILD))" $(VENV_PYTHON) -B -m pytest -n $(JOBS) --dist loadfile \
	$(PYTEST_RESULTS)

# A test program intercepts the functions that its WRAPPED variable lists. The linker redirects only
# calls from one object to another, so check_wrapped fails unless the product has such a call.
WRAP_FLAGS = $(WRAPPED:%=-Wl,--wrap=%)
check_wrapped = $(foreach function,$(WRAPPED), \
	nm --undefined-only $(filter-out $(UNIT_HELPERS),$(filter %.a,$^)) | grep -w $(function) >/dev/null \
	|| { echo "$@: no object calls $(function), which WRAPPED lists" >&2; exit 1; };)

ASAN := BUILD=$(BUILD)/asan SANITIZE=address,undefined CFLAGS='-O1 -g1'
TSAN := BUILD=$(BUILD)/tsan SANITIZE=thread CFLAGS='-O1 -g1'

# The longest come first, so that the short ones fill the cores at the end.
THOROUGH_SUITES += test-asan test-aarch64 test-tsan test-without-avx2
SUITES = test-system $(if $(THOROUGH),$(THOROUGH_SUITES)) $(UNIT_RUNS) $(EXTRA_SUITES)

.PHONY: test test-programs test-system test-asan test-tsan sanitized-system

test: check-python
	@tools/packages install build nginx test $(if $(THOROUGH),thorough)
	@$(PARALLEL_MAKE) venv test-programs unit-programs
	@$(PYTHON) -B tools/suites.py --jobs $(JOBS) --logs $(BUILD)/logs $(SUITES)

test-programs: all venv

# make test-system [TESTS=tests/system/commands/test_check.py] [PYTEST_FLAGS="-k reload"]
TESTS := tests/system
test-system: test-programs
	$(PYTEST) --durations=10 $(TESTS) $(PYTEST_FLAGS)

test-asan:
	$(MAKE) $(ASAN) --keep-going test-unit sanitized-system

# What these files test runs on one thread.
ONE_THREAD := test_import test_keys_and_remove test_check test_commands test_key_files test_vectors
ONE_THREAD_FILES = $(call find_files,$(ONE_THREAD:%=tests/system/*/%.py))
test-tsan:
	$(MAKE) $(TSAN) sanitized-system \
		PYTEST_FLAGS="$(ONE_THREAD_FILES:%=--ignore=%) $(PYTEST_FLAGS)"

sanitized-system: test-programs
	$(PYTEST) -n 0 -m sanitize tests/system $(PYTEST_FLAGS)
