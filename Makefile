# Each folder says how it is built in its own .mk files. This one holds what they share.

VERSION := 0.3.0
BUILD ?= build
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g
JOBS ?= $(shell nproc)

C_STANDARD := -std=c23
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla
PROJECT_CPPFLAGS := -D_GNU_SOURCE -DBATCHRSA_VERSION='"$(VERSION)"' \
	-I. -Icrypto -Idaemon -Iclient-lib -Iclient-lib/include -Iclient-lib/src -isystem $(BUILD)/gen
PROJECT_CFLAGS := $(C_STANDARD) -pthread -fPIC -fvisibility=hidden $(WARNINGS) \
	-fstack-protector-strong -fstack-clash-protection
PROJECT_LDFLAGS := -pthread -Wl,--as-needed,-z,relro,-z,now,-z,noexecstack

# make WERROR=1: warnings are errors, as in CI.
ifdef WERROR
PROJECT_CFLAGS += -Werror
endif

# make BUILD=build/asan SANITIZE=address,undefined
ifdef SANITIZE
PROJECT_CFLAGS += -fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer
PROJECT_LDFLAGS += -fsanitize=$(SANITIZE)
else
PROJECT_CPPFLAGS += -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2
endif

COMPILE = $(CC) $(PROJECT_CPPFLAGS) $(CPPFLAGS) $(PROJECT_CFLAGS) $(CFLAGS) $(FILE_CFLAGS) -MD -MP
LINK = $(CC) $(CFLAGS) $(PROJECT_LDFLAGS) $(LDFLAGS)
PARALLEL_MAKE = $(MAKE) --no-print-directory --silent --jobs=$(JOBS) --output-sync=target
COMMA := ,
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
# Like $(wildcard), but a pattern that matches nothing is an error.
find_files = $(foreach pattern,$(1),$(or $(wildcard $(pattern)),$(error No file matches $(pattern))))
libraries = $(shell $(PKG_CONFIG) --libs $(1))

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean compile_commands.json

include $(call find_files,common/*.mk proto/*.mk crypto/*.mk crypto/*/*.mk client-lib/*.mk \
	client-lib/*/*.mk daemon/*.mk daemon/*/*.mk cli/*.mk cli/*/*.mk loadgen/*.mk nginx-module/*.mk \
	nginx-module/*/*.mk debian/*.mk)
# The source of the Debian packages has no tests.
ifneq ($(wildcard tests),)
include $(call find_files,tests/*.mk tests/*/*.mk tests/unit/*/*.mk bench/*.mk tools/*.mk)
endif

# Reports missing packages or an old compiler before a compiler's errors can bury them.
NEEDED_LIBRARIES := libprotobuf-c libcrypto gmp libuv jansson libsystemd libmicrohttpd p11-kit-1
$(GENERATED) $(GENERATED:.h=.c): | $(BUILD)/packages.ok
$(BUILD)/packages.ok:
	@command -v protoc-c >/dev/null && $(PKG_CONFIG) --print-errors --exists $(NEEDED_LIBRARIES) \
		|| { tools/packages check build; exit 1; }
	@echo '#include <stdckdint.h>' | $(CC) $(C_STANDARD) -E -x c - >/dev/null || { \
		echo "A C23 compiler is required: GCC 16, or at least GCC 14. CC=$(CC) is missing or older." \
			"See docs/building.md." >&2; exit 1; }
	@mkdir -p $(@D)
	@touch $@

$(BUILD)/obj/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

# The version is a compiler flag, so the dependency files do not show which objects use it.
$(call objects,$(shell grep -rl --include='*.c' BATCHRSA_VERSION cli client-lib daemon loadgen \
	nginx-module)): Makefile

# For clangd and its kin, which also need the generated headers.
compile_commands.json: check-python $(GENERATED) $(if $(NGINX_TREE),$(NGINX_HEADERS))
	$(MAKE) --dry-run --always-make all $(if $(NGINX_TREE),test-programs) unit-programs \
		| $(PYTHON) -B tools/compile_commands.py > $@

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
