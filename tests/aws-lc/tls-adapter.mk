# make test-tls-adapter tests libbatchrsa-tls on the AWS-LC fixture, then again under ASan and UBSan.

TLS_TEST_SOURCES := client-lib/examples/tls_server.c tests/aws-lc/adapter_api.c \
	tests/aws-lc/describe_key.c
TLS_TEST_PROGRAMS := $(addprefix $(BUILD)/tests/tls/,$(notdir $(TLS_TEST_SOURCES:.c=)))
TLS_ASAN_BUILD := $(BUILD)/tls-asan
TLS_LDFLAGS = -L$(TLS_PREFIX)/lib -Wl,-rpath,$(TLS_PREFIX)/lib
AWS_LC_SUITES += test-tls-adapter

$(BUILD)/tests/tls/tls_server: $(call tls_objects,client-lib/examples/tls_server.c)
$(BUILD)/tests/tls/adapter_api: $(call tls_objects,tests/aws-lc/adapter_api.c)
$(BUILD)/tests/tls/describe_key: $(call tls_objects,tests/aws-lc/describe_key.c)
$(TLS_TEST_PROGRAMS): $(TLS_ADAPTER)
	@mkdir -p $(@D)
	$(LINK) $(filter %.o,$^) $(TLS_ADAPTER) $(TLS_LDFLAGS) -lssl -lcrypto \
		$(call libraries,libprotobuf-c cmocka) -o $@

.PHONY: test-tls-adapter tls-test-programs
tls-test-programs: tls-adapter $(TLS_TEST_PROGRAMS)

test-tls-adapter: all venv tls-test-programs
	$(MAKE) $(ASAN) BUILD=$(TLS_ASAN_BUILD) TLS_PREFIX=$(TLS_PREFIX) tls-test-programs
	BATCHRSA_TLS_PREFIX=$(TLS_PREFIX) $(PYTEST) -n 0 tests/aws-lc/test_tls_adapter.py $(PYTEST_FLAGS)

TLS_TIDY := $(patsubst %,$(BUILD)/tidy/%.ok,$(call find_files,client-lib/tls/*.c) $(TLS_TEST_SOURCES))
$(TLS_TIDY): $(AWS_LC_CRATES_STAMP)
$(TLS_TIDY): TIDY_FLAGS += $(AWS_LC_TIDY_FLAGS)
