# The relay behind tests/support/hosts/delayed_link.py.

$(BUILD)/tests/link-relay: $(call objects,tests/link/relay.c) $(PROTO_ARCHIVE) $(COMMON_ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) $^ -o $@

test-programs: $(BUILD)/tests/link-relay
