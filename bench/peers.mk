# make bench-peers fetches and builds, in $(PEERS), each library that `make bench` compares with,
# if its package manager is at hand. Nothing else needs them, and `make bench` takes those it finds.

PEERS ?= $(BUILD)/peers
PEER_SOURCES := bench/timers/main.c bench/timers/peer.h
COMPILE_PEER = $(CC) -std=c23 -D_GNU_SOURCE -O2 -I. $(filter %.c,$^) -pthread -o $@

# The installed OpenSSL, which every ratio is taken against.
$(BUILD)/tests/time-openssl: bench/timers/evp.c $(PEER_SOURCES)
	@mkdir -p $(@D)
	$(COMPILE_PEER) $(call libraries,libcrypto)

$(PEERS)/time-newest-openssl: bench/timers/evp.c $(PEER_SOURCES)
	$(MAKE) $(NEWEST_PREFIX)/bin/openssl
	$(COMPILE_PEER) -isystem $(NEWEST_PREFIX)/include $(NEWEST_LIBS) -lcrypto

$(PEERS)/time-aws-lc: bench/timers/evp.c $(PEER_SOURCES) $(AWS_LC_LIBRARY)
	@mkdir -p $(@D)
	$(COMPILE_PEER) $(AWS_LC_CFLAGS) $(AWS_LC_LDFLAGS) -lcrypto

IPP := $(PEERS)/ipp
$(IPP)/lib/libcrypto_mb.a:
	$(PYTHON) -m venv $(IPP)
	$(IPP)/bin/pip install --quiet --no-deps ipp-crypto-static ipp-crypto-include

$(PEERS)/time-crypto_mb: bench/timers/crypto_mb.c $(PEER_SOURCES) $(IPP)/lib/libcrypto_mb.a
	$(COMPILE_PEER) -isystem $(IPP)/include/aggregator $(IPP)/lib/libcrypto_mb.a \
		$(call libraries,libcrypto)

# Its header is not there until it has been fetched.
$(BUILD)/tidy/bench/timers/crypto_mb.c.ok:
	@mkdir -p $(@D)
	@touch $@

.PHONY: bench-peers
bench-peers:
	@mkdir -p $(PEERS)
	@$(PARALLEL_MAKE) --keep-going $(BUILD)/tests/time-openssl \
		$(if $(NEWEST_OPENSSL),$(PEERS)/time-newest-openssl) \
		$(if $(HAS_AWS_LC_TOOLS),$(PEERS)/time-aws-lc) \
		$(if $(shell grep -m1 -o avx512ifma /proc/cpuinfo),$(PEERS)/time-crypto_mb)
	@echo "Peers:" $$(ls $(PEERS) | sed -n 's/^time-//p')
