# make timing: compares the time of valid and invalid paddings. It wants a quiet machine, so it is
# no part of `make test`. TIMING_SCALE multiplies the number of measurements.

TIMING_SCALE ?= 1

$(BUILD)/tests/timing: $(call objects,$(call find_files,tests/timing/*.c)) $(DAEMON_ARCHIVE) \
		$(CRYPTO_ARCHIVE) $(PROTO_ARCHIVE) $(COMMON_ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) $^ $(CORE_LIBS) -o $@

test-programs: $(BUILD)/tests/timing

.PHONY: timing
timing: $(BUILD)/tests/timing
	$< $(TIMING_SCALE)
