# libbatchrsa: a shared library for users, and an archive, with the internal functions too, for the
# project's own programs. Those also link $(PROTO_ARCHIVE) $(COMMON_ARCHIVE) $(CLIENT_LIBS).

CLIENT_SOURCES := $(call find_files,client-lib/src/*.c client-lib/src/*/*.c)
CLIENT_OBJECTS := $(call objects,$(CLIENT_SOURCES))
CLIENT_ARCHIVE := $(BUILD)/obj/libclient.a
CLIENT_LIBS = $(call libraries,libcrypto libprotobuf-c)
CLIENT_SONAME := libbatchrsa.so.0
CLIENT_SHARED := $(BUILD)/lib/libbatchrsa.so.$(VERSION)
CLIENT_LINKS := $(BUILD)/lib/$(CLIENT_SONAME) $(BUILD)/lib/libbatchrsa.so

# $(call client_pkg_config,LIBDIR,INCLUDEDIR) prints batchrsa.pc.
client_pkg_config = sed -e 's|@LIBDIR@|$(1)|' -e 's|@INCLUDEDIR@|$(2)|' \
	-e 's|@VERSION@|$(VERSION)|' client-lib/batchrsa.pc.in

$(CLIENT_ARCHIVE): $(CLIENT_OBJECTS)
	rm -f $@
	$(AR) rcs $@ $^

$(CLIENT_SHARED): $(CLIENT_OBJECTS) $(PROTO_ARCHIVE) $(COMMON_ARCHIVE) client-lib/libbatchrsa.map
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(CLIENT_SONAME),--version-script,client-lib/libbatchrsa.map \
		$(filter-out %/endpoint.o,$(CLIENT_OBJECTS)) $(PROTO_ARCHIVE) $(COMMON_ARCHIVE) \
		$(CLIENT_LIBS) -o $@

$(CLIENT_LINKS): $(CLIENT_SHARED)
	ln -sf $(<F) $@

# For building against this tree: PKG_CONFIG_PATH=build/lib/pkgconfig
$(BUILD)/lib/pkgconfig/batchrsa.pc: client-lib/batchrsa.pc.in Makefile
	@mkdir -p $(@D)
	$(call client_pkg_config,$(abspath $(BUILD)/lib),$(CURDIR)/client-lib/include) > $@

all: $(CLIENT_ARCHIVE) $(CLIENT_LINKS) $(BUILD)/lib/pkgconfig/batchrsa.pc
