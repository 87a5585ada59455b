# make fuzz [FUZZ_SECONDS=600] runs each fuzz_*.c under libFuzzer, with ASan and UBSan. The corpus
# grows from run to run in $(BUILD)/fuzz/corpus, and an input that fails is saved beside it.

FUZZ_SECONDS ?= 4
FUZZ_CC ?= clang-22
FUZZ_RUNS := $(patsubst tests/fuzz/fuzz_%.c,run-fuzz-%,$(call find_files,tests/fuzz/fuzz_*.c))
THOROUGH_SUITES += test-fuzz

.PHONY: fuzz test-fuzz
test-fuzz: fuzz

# Only code that looks at a client's bytes is instrumented. The rest comes from the ordinary build:
# the arithmetic has no branches to find, and its unrolled loops would take minutes to compile.
FUZZED_SOURCES = $(filter-out daemon/server/main.c,$(call find_files,daemon/server/*.c \
	daemon/server/*/*.c daemon/sched/*.c daemon/workers/*.c crypto/rsa/rsa.c crypto/rsa/padding/*.c \
	crypto/rsa/cooperative/cooperative.c))

fuzz: $(BUILD)/bin/batchrsa $(DAEMON_ARCHIVE) $(CRYPTO_ARCHIVE) venv
	$(VENV_PYTHON) -B tests/fuzz/seeds.py $< $(BUILD)/fuzz/corpus
	$(MAKE) BUILD=$(BUILD)/fuzz CC="$(FUZZ_CC)" CFLAGS="-O1 -g" \
		PLAIN_CORE="$(DAEMON_ARCHIVE) $(CRYPTO_ARCHIVE)" \
		SANITIZE=fuzzer-no-link,address,undefined $(FUZZ_RUNS)

$(BUILD)/tests/fuzz_%: $(call objects,tests/fuzz/fuzz_%.c tests/fuzz/live_server.c) \
		$(call objects,$(FUZZED_SOURCES) $(call find_files,client-lib/src/formats/keyref*.c)) \
		$(PROTO_ARCHIVE) $(COMMON_ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) -fsanitize=fuzzer $^ $(PLAIN_CORE) $(CORE_LIBS) -o $@

$(BUILD)/tests/fuzz_client_hello: \
		$(call objects,tests/fuzz/fuzz_client_hello.c nginx-module/openssl/speedups/flight.c)
	@mkdir -p $(@D)
	$(LINK) -fsanitize=fuzzer $^ -o $@

FUZZ_TLS_PAIR := $(call objects,tests/fuzz/tls_pair.c)
FUZZ_NGINX := tests/fuzz/fuzz_cooperative_server.c

$(call objects,$(FUZZ_NGINX)) $(BUILD)/tidy/$(FUZZ_NGINX).ok: $(NGINX_HEADERS)
$(call objects,$(FUZZ_NGINX)): private FILE_CFLAGS += $(NGINX_MODULE_CFLAGS)
$(BUILD)/tidy/$(FUZZ_NGINX).ok: TIDY_FLAGS += $(NGINX_MODULE_CFLAGS)

$(BUILD)/tests/fuzz_cooperative_client: $(call objects,tests/fuzz/fuzz_cooperative_client.c)
$(BUILD)/tests/fuzz_cooperative_server: $(call objects,$(FUZZ_NGINX) \
	$(addprefix nginx-module/cooperative/ngx_cooperative_,handshake.c load.c))
$(addprefix $(BUILD)/tests/fuzz_cooperative_,client server): $(FUZZ_TLS_PAIR) $(COOPERATIVE_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) -fsanitize=fuzzer $^ $(call libraries,libssl libcrypto) -o $@

run-fuzz-%: $(BUILD)/tests/fuzz_%
	$< -max_total_time=$(FUZZ_SECONDS) -timeout=60 -max_len=17000 -verbosity=0 \
		-print_funcs=0 -print_final_stats=1 -artifact_prefix=$(BUILD)/$*- $(BUILD)/corpus/$*
