# The PKCS #11 module.

PKCS11_SOURCES := $(call find_files,client-lib/pkcs11/*.c)
PKCS11_MODULE := $(BUILD)/lib/pkcs11/batchrsa.so
PKCS11_CFLAGS = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags p11-kit-1))

$(BUILD)/obj/client-lib/pkcs11/%.o: FILE_CFLAGS += $(PKCS11_CFLAGS)
$(BUILD)/tidy/client-lib/pkcs11/%.ok: TIDY_FLAGS += $(PKCS11_CFLAGS)

# nodelete: its fork handlers outlive C_Finalize().
$(PKCS11_MODULE): $(call objects,$(PKCS11_SOURCES)) $(CLIENT_ARCHIVE) $(PROTO_ARCHIVE) \
		$(COMMON_ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-z,nodelete,-Bsymbolic,--exclude-libs,ALL -o $@ $^ $(CLIENT_LIBS)

all: $(PKCS11_MODULE)
