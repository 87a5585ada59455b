# Each test_*.c is a cmocka program. Any of them may use the other C files in the subdirectories,
# and the simulator.

UNIT_SOURCES := $(call find_files,tests/unit/test_*.c tests/unit/*/test_*.c)
UNIT_PROGRAMS := $(patsubst %.c,$(BUILD)/tests/%,$(notdir $(UNIT_SOURCES)))
UNIT_RUNS := $(addprefix run-,$(notdir $(UNIT_PROGRAMS)))
UNIT_HELPERS := $(BUILD)/obj/libtesthelpers.a

$(UNIT_HELPERS): $(call objects,$(filter-out $(UNIT_SOURCES),$(call find_files,tests/unit/*/*.c cli/sim/*.c)))
	@mkdir -p $(@D)
	rm -f $@
	$(AR) rcs $@ $^

$(foreach source,$(UNIT_SOURCES), \
	$(eval $(BUILD)/tests/$(basename $(notdir $(source))): $(call objects,$(source))))

$(UNIT_PROGRAMS): $(UNIT_HELPERS) $(DAEMON_ARCHIVE) $(CRYPTO_ARCHIVE) \
		$(CLIENT_ARCHIVE) $(PROTO_ARCHIVE) $(COMMON_ARCHIVE)
	@mkdir -p $(@D)
	@$(check_wrapped)
	$(LINK) $(WRAP_FLAGS) $(filter %.o,$^) -Wl,--start-group $(filter %.a,$^) -Wl,--end-group \
		$(CORE_LIBS) $(call libraries,cmocka) -o $@

.PHONY: unit-programs test-unit
unit-programs: $(UNIT_PROGRAMS)
test-unit: $(UNIT_RUNS)

run-test_%: $(BUILD)/tests/test_%
	$(CMOCKA_RESULTS) $(EMULATOR) $<
