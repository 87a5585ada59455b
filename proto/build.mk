# The wire format: all that the daemon and its clients share.

PROTOC_C ?= protoc-c
GENERATED := $(BUILD)/gen/proto/batchrsa.pb-c.h
PROTO_ARCHIVE := $(BUILD)/obj/libproto.a
PROTO_OBJECTS := $(call objects,$(call find_files,proto/*.c)) $(BUILD)/obj/proto/batchrsa.pb-c.o

$(BUILD)/gen/%.pb-c.c $(BUILD)/gen/%.pb-c.h: %.proto
	@mkdir -p $(@D)
	$(PROTOC_C) --c_out=$(BUILD)/gen $<

$(BUILD)/obj/%.pb-c.o: $(BUILD)/gen/%.pb-c.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(PROTO_ARCHIVE): $(PROTO_OBJECTS)
	rm -f $@
	$(AR) rcs $@ $^

all: $(PROTO_ARCHIVE)
