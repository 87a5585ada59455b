# make install [PREFIX=/usr/local] [DESTDIR=...], and make uninstall with the same variables.
# Nothing is written outside PREFIX, so an operator's /etc/batchrsa is never touched.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
PROVIDERDIR ?= $(LIBDIR)/ossl-modules
PKCS11DIR ?= $(LIBDIR)/pkcs11
NGINXDIR ?= $(PREFIX)/lib/nginx/modules
UNITDIR ?= $(PREFIX)/lib/systemd/system

UNITS := $(call find_files,systemd/*.service systemd/*.socket systemd/*.timer)
LIBRARY_LINKS := $(CLIENT_LINKS) $(COOPERATIVE_LINKS)
NGINX_MODULES := $(NGINX_MODULE) $(NGINX_COOPERATIVE_MODULE)
CONF_SCRIPTS = $(shell find conf -type f -perm -u+x)

# Calls $(1) with a mode, a folder and files, for everything that is installed under its own name.
define each_installed
$(call $(1),755,$(BINDIR),$(addprefix $(BUILD)/bin/,batchrsad batchrsa batchrsa-loadgen))
$(call $(1),644,$(LIBDIR),$(CLIENT_SHARED) $(COOPERATIVE_SHARED))
$(call $(1),644,$(INCLUDEDIR),client-lib/include/batchrsa.h $(COOPERATIVE_HEADER))
$(call $(1),644,$(PROVIDERDIR),$(PROVIDER_MODULE))
$(call $(1),644,$(PKCS11DIR),$(PKCS11_MODULE))
$(call $(1),644,$(DATADIR)/p11-kit/modules,client-lib/pkcs11/batchrsa.module)
$(call $(1),644,$(UNITDIR),$(UNITS))
$(call $(1),644,$(DATADIR)/batchrsa,$(filter-out $(CONF_SCRIPTS),$(call find_files,conf/*)))
$(call $(1),755,$(DATADIR)/batchrsa,$(CONF_SCRIPTS))
$(call $(1),644,$(DATADIR)/doc/batchrsa,$(call find_files,docs/*.md) $(wildcard docs/*.svg) proto/batchrsa.proto)
$(call $(1),644,$(DATADIR)/man/man1,$(call find_files,docs/man/*.1))
$(call $(1),644,$(DATADIR)/man/man8,$(call find_files,docs/man/*.8))
endef

# A path as it is at install time, quoted for the shell.
staged = "$(DESTDIR)$(1)"
staged_files = $(foreach file,$(notdir $(2)),$(call staged,$(1)/$(file)))
install_files = install -D -m $(1) -t $(call staged,$(2)) $(3)
remove_files = rm -f $(call staged_files,$(2),$(3))
# Only a real installation by root has a linker cache to bring up to date.
refresh_linker = if [ -z "$(DESTDIR)" ] && [ "$$(id -u)" -eq 0 ]; then /sbin/ldconfig; fi

SYSUSERS_FILE = $(call staged,$(PREFIX)/lib/sysusers.d/batchrsa.conf)
TMPFILES_FILE = $(call staged,$(PREFIX)/lib/tmpfiles.d/batchrsa.conf)
pc_file = $(call staged,$(LIBDIR)/pkgconfig/$(1).pc)
# Takes the package's name, and the function that prints its file.
install_pc = $(call $(2),$(LIBDIR),$(INCLUDEDIR)) | install -D -m 644 /dev/stdin $(call pc_file,$(1))

.PHONY: install uninstall

install: all
	$(call each_installed,install_files)
	cp -P $(LIBRARY_LINKS) $(call staged,$(LIBDIR))
	$(if $(NGINX_TREE),$(call install_files,644,$(NGINXDIR),$(NGINX_MODULES)))
	install -D -m 644 systemd/batchrsa.sysusers $(SYSUSERS_FILE)
	install -D -m 644 systemd/batchrsa.tmpfiles $(TMPFILES_FILE)
	$(call install_pc,batchrsa,client_pkg_config)
	$(call install_pc,batchrsa-cooperative,cooperative_pkg_config)
	sed -i 's|/usr/bin/batchrsa|$(BINDIR)/batchrsa|' $(call staged_files,$(UNITDIR),$(UNITS))
	[ "$(PKCS11DIR)" = "$$($(PKG_CONFIG) --variable=p11_module_path p11-kit-1)" ] || \
		sed -i 's|^module: |&$(PKCS11DIR)/|' $(call staged,$(DATADIR)/p11-kit/modules/batchrsa.module)
	@$(refresh_linker)

uninstall:
	$(call each_installed,remove_files)
	rm -f $(call staged_files,$(LIBDIR),$(LIBRARY_LINKS))
	rm -f $(call staged_files,$(NGINXDIR),$(NGINX_MODULES))
	rm -f $(SYSUSERS_FILE) $(TMPFILES_FILE)
	rm -f $(call pc_file,batchrsa) $(call pc_file,batchrsa-cooperative)
	for folder in $(call staged,$(DATADIR)/batchrsa) $(call staged,$(DATADIR)/doc/batchrsa); do \
		[ ! -d "$$folder" ] || rmdir --ignore-fail-on-non-empty "$$folder"; done
	@$(refresh_linker)

# make install-tls-adapter TLS_PREFIX=DIR. It is separate, since it is built for one TLS library.
define each_tls_adapter_file
$(call $(1),644,$(LIBDIR),$(TLS_ADAPTER))
$(call $(1),644,$(INCLUDEDIR),$(TLS_ADAPTER_HEADER))
$(call $(1),644,$(DATADIR)/doc/batchrsa-tls,client-lib/examples/tls_server.c)
endef

.PHONY: install-tls-adapter uninstall-tls-adapter

install-tls-adapter: tls-adapter
	$(call each_tls_adapter_file,install_files)
	$(call install_files,644,$(INCLUDEDIR),client-lib/include/batchrsa.h)
	$(call install_pc,batchrsa-tls,tls_pkg_config)

# batchrsa.h stays, since libbatchrsa may use it. `make uninstall` removes it.
uninstall-tls-adapter:
	$(call each_tls_adapter_file,remove_files)
	rm -f $(call pc_file,batchrsa-tls)
	directory=$(call staged,$(DATADIR)/doc/batchrsa-tls); \
		[ ! -d "$$directory" ] || rmdir --ignore-fail-on-non-empty "$$directory"
