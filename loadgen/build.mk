LOADGEN_SOURCES := $(call find_files,loadgen/*.c common/command/*.c)

$(BUILD)/bin/batchrsa-loadgen: $(call objects,$(LOADGEN_SOURCES)) $(COOPERATIVE_ARCHIVE) \
		$(CLIENT_ARCHIVE) $(PROTO_ARCHIVE) $(COMMON_ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) $^ $(call libraries,libssl jansson) $(CLIENT_LIBS) -lm -o $@

$(BUILD)/tests/test_loadgen_histogram: $(call objects,loadgen/histogram.c)

all: $(BUILD)/bin/batchrsa-loadgen
