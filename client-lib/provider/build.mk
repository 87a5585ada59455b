# The OpenSSL provider: a module for any program, and an archive for those that embed it.

PROVIDER_SOURCES := $(filter-out %/module.c,$(call find_files,client-lib/provider/*.c client-lib/provider/*/*.c))
PROVIDER_ARCHIVE := $(BUILD)/obj/libprovider.a
PROVIDER_MODULE := $(BUILD)/lib/ossl-modules/batchrsa.so

$(PROVIDER_ARCHIVE): $(call objects,$(PROVIDER_SOURCES))
	rm -f $@
	$(AR) rcs $@ $^

# nodelete: connections and wait contexts can outlive the provider.
$(PROVIDER_MODULE): $(call objects,client-lib/provider/module.c) $(PROVIDER_ARCHIVE) \
		$(CLIENT_ARCHIVE) $(PROTO_ARCHIVE) $(COMMON_ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-z,nodelete,--exclude-libs,ALL -o $@ $^ $(CLIENT_LIBS)

all: $(PROVIDER_MODULE)
