# A cmocka program that uses the provider through OpenSSL's API. test_provider.py starts it.

$(BUILD)/tests/provider: $(call objects,$(call find_files,tests/provider/*.c)) $(PROVIDER_ARCHIVE) \
		$(CLIENT_ARCHIVE) $(PROTO_ARCHIVE) $(COMMON_ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) $^ $(CLIENT_LIBS) $(call libraries,cmocka) -o $@

test-programs: $(BUILD)/tests/provider
