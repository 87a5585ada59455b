# Code that every program and library may link. command/ is linked by the two command-line tools.

COMMON_SOURCES := $(call find_files,common/*.c)
COMMON_ARCHIVE := $(BUILD)/obj/libcommon.a

$(COMMON_ARCHIVE): $(call objects,$(COMMON_SOURCES))
	rm -f $@
	$(AR) rcs $@ $^

all: $(COMMON_ARCHIVE)
