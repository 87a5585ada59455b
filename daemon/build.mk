# All of the daemon but main(), as an archive that the batchrsa command and the unit tests link too.

DAEMON_SOURCES := $(filter-out daemon/server/main.c,$(call find_files,daemon/*/*.c daemon/*/*/*.c))
DAEMON_ARCHIVE := $(BUILD)/obj/libdaemon.a
CORE_LIBS = $(call libraries,libcrypto gmp libuv libprotobuf-c jansson libsystemd) -lm

$(DAEMON_ARCHIVE): $(call objects,$(DAEMON_SOURCES))
	rm -f $@
	$(AR) rcs $@ $^

all: $(DAEMON_ARCHIVE)
