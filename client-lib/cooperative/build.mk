# libbatchrsa-cooperative: a shared library for users, and an archive for the project's programs.

COOPERATIVE_OBJECTS := $(call objects,$(call find_files,client-lib/cooperative/*.c))
COOPERATIVE_ARCHIVE := $(BUILD)/obj/libcooperative.a
COOPERATIVE_HEADER := client-lib/include/batchrsa-cooperative.h
COOPERATIVE_MAP := client-lib/cooperative/libbatchrsa-cooperative.map
COOPERATIVE_SONAME := libbatchrsa-cooperative.so.0
COOPERATIVE_SHARED := $(BUILD)/lib/libbatchrsa-cooperative.so.$(VERSION)
COOPERATIVE_LINKS := $(BUILD)/lib/$(COOPERATIVE_SONAME) $(BUILD)/lib/libbatchrsa-cooperative.so
COOPERATIVE_PC := $(BUILD)/lib/pkgconfig/batchrsa-cooperative.pc

# $(call cooperative_pkg_config,LIBDIR,INCLUDEDIR) prints batchrsa-cooperative.pc.
cooperative_pkg_config = sed -e 's|@LIBDIR@|$(1)|' -e 's|@INCLUDEDIR@|$(2)|' \
	-e 's|@VERSION@|$(VERSION)|' client-lib/cooperative/batchrsa-cooperative.pc.in

$(COOPERATIVE_ARCHIVE): $(COOPERATIVE_OBJECTS)
	rm -f $@
	$(AR) rcs $@ $^

# nodelete: OpenSSL keeps pointers to our provider and callbacks.
$(COOPERATIVE_SHARED): $(COOPERATIVE_OBJECTS) $(COOPERATIVE_MAP)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-z,nodelete,-soname,$(COOPERATIVE_SONAME),--version-script,$(COOPERATIVE_MAP) \
		$(COOPERATIVE_OBJECTS) $(call libraries,libssl libcrypto) -o $@

# Its filename has the version.
$(COOPERATIVE_SHARED): Makefile

$(COOPERATIVE_LINKS): $(COOPERATIVE_SHARED)
	ln -sf $(<F) $@

$(COOPERATIVE_PC): client-lib/cooperative/batchrsa-cooperative.pc.in Makefile
	@mkdir -p $(@D)
	$(call cooperative_pkg_config,$(abspath $(BUILD)/lib),$(CURDIR)/client-lib/include) > $@

all: $(COOPERATIVE_LINKS) $(COOPERATIVE_PC)
