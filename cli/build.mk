# The batchrsa command. A subcommand that needs another library adds it to CLI_LIBS.

$(BUILD)/bin/batchrsa: $(call objects,$(call find_files,cli/*.c cli/*/*.c common/command/*.c)) \
		$(DAEMON_ARCHIVE) $(CRYPTO_ARCHIVE) $(CLIENT_ARCHIVE) $(PROTO_ARCHIVE) $(COMMON_ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) $^ $(CORE_LIBS) $(CLI_LIBS) -o $@

all: $(BUILD)/bin/batchrsa
