# libbatchrsa-tls.a: libbatchrsa and the SSL_PRIVATE_KEY_METHOD, for AWS-LC or BoringSSL.
#
#   make tls-adapter TLS_PREFIX=DIR      DIR/include holds that library's headers
#
# Those libraries have no stable ABI and are often linked statically. So this is an archive that is
# compiled against the program's own copy, and takes its libcrypto from the program.

TLS_CFLAGS = -isystem $(TLS_PREFIX)/include
TLS_OBJECT_DIRECTORY := $(BUILD)/obj/tls
TLS_HEADERS_STAMP := $(TLS_OBJECT_DIRECTORY)/headers
tls_objects = $(patsubst %.c,$(TLS_OBJECT_DIRECTORY)/%.o,$(1))

# The omitted files serve only programs on OpenSSL. proto/hash.c contains the library's NIDs.
TLS_SOURCES := $(call find_files,client-lib/tls/*.c proto/hash.c) \
	$(filter-out %/keyref_export.c %/keyref_signature.c %/endpoint.c,$(CLIENT_SOURCES))
# With the internal functions too. Link it before $(PROTO_ARCHIVE) $(COMMON_ARCHIVE).
TLS_CLIENT_ARCHIVE := $(TLS_OBJECT_DIRECTORY)/libclient.a
TLS_ADAPTER := $(BUILD)/lib/libbatchrsa-tls.a
TLS_ADAPTER_HEADER := client-lib/include/batchrsa-tls.h
OBJCOPY ?= objcopy

# $(call tls_pkg_config,LIBDIR,INCLUDEDIR) prints batchrsa-tls.pc.
tls_pkg_config = sed -e 's|@LIBDIR@|$(1)|' -e 's|@INCLUDEDIR@|$(2)|' \
	-e 's|@VERSION@|$(VERSION)|' client-lib/tls/batchrsa-tls.pc.in

# Changes with the library's path or release.
.PHONY: tls-adapter tls-headers-check
$(TLS_HEADERS_STAMP): tls-headers-check
	@test -f "$(TLS_PREFIX)/include/openssl/base.h" || { echo "No AWS-LC or BoringSSL headers in" \
		"$(TLS_PREFIX)/include: set TLS_PREFIX=DIR." >&2; exit 1; }
	@mkdir -p $(@D)
	@new=$@.$$$$; echo '$(TLS_CFLAGS)' | cat - $(TLS_PREFIX)/include/openssl/base.h > $$new; \
		if cmp -s $$new $@; then rm $$new; else mv $$new $@; fi

$(TLS_OBJECT_DIRECTORY)/%.o: %.c $(TLS_HEADERS_STAMP) | $(GENERATED)
	@mkdir -p $(@D)
	$(COMPILE) $(TLS_CFLAGS) -c $< -o $@

$(TLS_CLIENT_ARCHIVE): $(call tls_objects,$(TLS_SOURCES))
	rm -f $@
	$(AR) rcs $@ $^

# One object whose internal symbols are local, so that none conflicts with the program's.
$(TLS_ADAPTER): $(call tls_objects,$(TLS_SOURCES)) $(PROTO_ARCHIVE) $(COMMON_ARCHIVE)
	@mkdir -p $(@D)
	$(CC) -r -nostdlib $^ -o $(@:.a=.o)
	$(OBJCOPY) --localize-hidden $(@:.a=.o)
	rm -f $@
	$(AR) rcs $@ $(@:.a=.o)
	rm $(@:.a=.o)

$(BUILD)/lib/pkgconfig/batchrsa-tls.pc: client-lib/tls/batchrsa-tls.pc.in Makefile
	@mkdir -p $(@D)
	$(call tls_pkg_config,$(abspath $(BUILD)/lib),$(CURDIR)/client-lib/include) > $@

tls-adapter: $(TLS_ADAPTER) $(BUILD)/lib/pkgconfig/batchrsa-tls.pc
