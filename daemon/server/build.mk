# The daemon.

$(BUILD)/bin/batchrsad: $(call objects,daemon/server/main.c) $(DAEMON_ARCHIVE) \
		$(CRYPTO_ARCHIVE) $(PROTO_ARCHIVE) $(COMMON_ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) $^ $(CORE_LIBS) -o $@

all: $(BUILD)/bin/batchrsad
