# The cryptographic library. Its users also link $(PROTO_ARCHIVE) $(COMMON_ARCHIVE).

CRYPTO_SOURCES := $(call find_files,crypto/*.c crypto/*/*.c crypto/*/*/*.c)
CRYPTO_ARCHIVE := $(BUILD)/obj/libbatchrsa-crypto.a

$(CRYPTO_ARCHIVE): $(call objects,$(CRYPTO_SOURCES))
	rm -f $@
	$(AR) rcs $@ $^

all: $(CRYPTO_ARCHIVE)
