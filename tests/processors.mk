# The unit tests and the daemon on processors that the machine does not have, under qemu-user.

AARCH64 := $(BUILD)/aarch64
AARCH64_ROOT := $(abspath $(BUILD))/aarch64-root
# Debian 12's cross GCC has no C23. clang takes the start files and libgcc from the sysroot.
AARCH64_CC ?= clang-22 --target=aarch64-linux-gnu
AARCH64_PACKAGES := libc6-dev libssl-dev libgmp-dev libuv1-dev libprotobuf-c-dev \
	libjansson-dev libsystemd-dev libmicrohttpd-dev libcmocka-dev libp11-kit-dev gcc
AARCH64_ENV := PKG_CONFIG_SYSROOT_DIR=$(AARCH64_ROOT) \
	PKG_CONFIG_LIBDIR=$(AARCH64_ROOT)/usr/lib/aarch64-linux-gnu/pkgconfig
AARCH64_PRODUCTS := $(addprefix $(AARCH64)/,bin/batchrsad bin/batchrsa bin/batchrsa-loadgen \
	lib/libbatchrsa.so lib/ossl-modules/batchrsa.so)

# The clients are the native ones.
test_emulated = EMULATOR="$(EMULATOR)" EMULATED_DAEMON=$(1)/bin/batchrsad \
	$(PYTEST) -n 0 tests/system/daemon/emulated.py

$(AARCH64_ROOT)/.unpacked:
	tools/foreign-root arm64 $(@D) $(AARCH64_PACKAGES)
	touch $@

.PHONY: test-aarch64 test-without-avx2

test-aarch64: private EMULATOR := qemu-aarch64 -L $(AARCH64_ROOT)
test-aarch64: $(AARCH64_ROOT)/.unpacked all venv
	$(AARCH64_ENV) $(MAKE) BUILD=$(AARCH64) AR=aarch64-linux-gnu-ar CFLAGS=-O2 \
		CC="$(AARCH64_CC) --sysroot=$(AARCH64_ROOT)" \
		TEST_EMULATED=1 EMULATOR="$(EMULATOR)" $(AARCH64_PRODUCTS) test-unit
	$(call test_emulated,$(AARCH64))

# Nehalem has neither AVX nor BMI2, and qemu refuses both on it.
test-without-avx2: private EMULATOR := qemu-x86_64 -cpu Nehalem
test-without-avx2: all venv
	$(MAKE) TEST_EMULATED=1 EMULATOR="$(EMULATOR)" \
		$(addprefix run-test_,kernel batch choice registers handshake)
	$(call test_emulated,$(BUILD))
