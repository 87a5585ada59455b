# The nginx module.
#
#   make                                 for the distribution's nginx, from nginx-dev
#   make NGINX_SOURCE=~/nginx-1.28.0     for an nginx built from that tree, or with --with-compat
#
# Of nginx we need only headers. Those that configure writes are taken from the tree's objs/ if it
# has been configured. Otherwise we configure a view of it under $(BUILD), and leave it untouched.

NGINX_SOURCE ?= /usr/share/nginx/src
NGINX_CONFIGURE_FLAGS ?= --with-compat --with-http_ssl_module \
	$(if $(wildcard $(NGINX_SOURCE)/src/http/v3),--with-http_v3_module)
NGINX_MODULE := $(BUILD)/lib/nginx/ngx_http_batchrsa_module.so

NGINX_TREE := $(abspath $(wildcard $(NGINX_SOURCE)))
NGINX_VIEW := $(BUILD)/nginx
NGINX_OBJS := $(if $(wildcard $(NGINX_TREE)/objs/ngx_auto_config.h),$(NGINX_TREE),$(NGINX_VIEW))/objs
NGINX_CONFIGURE := $(firstword $(wildcard $(NGINX_TREE)/configure $(NGINX_TREE)/auto/configure))
NGINX_HEADERS := $(NGINX_OBJS)/ngx_auto_config.h $(NGINX_VIEW)/source

# Empty unless the tree is configured for AWS-LC. See aws-lc/build.mk.
NGINX_AWS_LC_PREFIX := $(if $(wildcard $(NGINX_TREE)/objs/Makefile), \
	$(shell nginx-module/aws-lc/find-prefix $(NGINX_TREE)))
NGINX_TLS_LIBRARY := $(if $(strip $(NGINX_AWS_LC_PREFIX)),aws-lc,openssl)

# $(call nginx_cflags,TREE,OBJS)
nginx_cflags = -Wno-unused-parameter -iquote nginx-module -isystem $(2) $(addprefix \
	-isystem $(1)/src/,core event event/modules event/quic os/unix http http/modules \
	http/v2 http/v3 stream mail)

NGINX_MODULE_SOURCES := \
	$(wildcard $(addprefix nginx-module/,*.c certificates/*.c $(NGINX_TLS_LIBRARY)/*.c))
NGINX_MODULE_OBJECTS := $(call objects,$(NGINX_MODULE_SOURCES))
NGINX_MODULE_CFLAGS := $(call nginx_cflags,$(NGINX_TREE),$(NGINX_OBJS))

# Changes with the tree's path, release or flags: nginx loads only a module built for it.
.PHONY: nginx-module nginx-source-check
$(NGINX_VIEW)/source: nginx-source-check
	@test -f "$(NGINX_TREE)/src/core/nginx.h" || { echo "No nginx source in $(NGINX_SOURCE):" \
		"install nginx-dev, or name a source tree with NGINX_SOURCE=DIR." >&2; exit 1; }
	@mkdir -p $(@D)
	@new=$@.$$$$; echo '$(NGINX_TREE) $(NGINX_CONFIGURE_FLAGS)' | \
		cat - $(NGINX_TREE)/src/core/nginx.h > $$new; if cmp -s $$new $@; then rm $$new; else mv $$new $@; fi

# nginx-dev records the distribution's flags, as a bash array, in conf_flags.
$(NGINX_VIEW)/objs/ngx_auto_config.h: $(NGINX_VIEW)/source
	ln -sfn $(NGINX_TREE)/auto $(NGINX_VIEW)/auto
	ln -sfn $(NGINX_TREE)/src $(NGINX_VIEW)/src
	cd $(NGINX_VIEW) && env -u CFLAGS CC="$(CC)" bash -c \
		'test ! -f "$$0" || . "$$0"; exec sh "$$@" "$${NGX_CONF_FLAGS[@]}"' \
		$(NGINX_TREE)/conf_flags $(NGINX_CONFIGURE) $(NGINX_CONFIGURE_FLAGS) > configure.log 2>&1 \
		|| { tail configure.log >&2; exit 1; }

$(NGINX_MODULE_OBJECTS): $(NGINX_HEADERS)
$(NGINX_MODULE_OBJECTS): private FILE_CFLAGS += $(NGINX_MODULE_CFLAGS)

NGINX_MODULE_TIDY := $(patsubst %,$(BUILD)/tidy/%.ok,$(NGINX_MODULE_SOURCES))
$(NGINX_MODULE_TIDY): $(NGINX_HEADERS)
$(NGINX_MODULE_TIDY): TIDY_FLAGS += $(NGINX_MODULE_CFLAGS)

ifeq ($(NGINX_TLS_LIBRARY),aws-lc)
# The module takes AWS-LC's symbols from nginx's process.
NGINX_MODULE_ARCHIVES := $(TLS_CLIENT_ARCHIVE)
NGINX_MODULE_LIBS = $(call libraries,libprotobuf-c)
else
NGINX_MODULE_ARCHIVES := $(PROVIDER_ARCHIVE) $(CLIENT_ARCHIVE)
NGINX_MODULE_LIBS = $(call libraries,libssl) $(CLIENT_LIBS)
endif

# nodelete: the TLS library keeps pointers into the module. nginx makes a module's symbols global,
# so those of the archives stay hidden.
$(NGINX_MODULE): $(NGINX_MODULE_OBJECTS) $(NGINX_MODULE_ARCHIVES) $(PROTO_ARCHIVE) $(COMMON_ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-z,nodelete,--exclude-libs,ALL $^ $(NGINX_MODULE_LIBS) -o $@

nginx-module: $(NGINX_MODULE)
test-programs: $(NGINX_MODULE)

# The daemon is of use without nginx, so a machine with no nginx-dev still builds the rest.
ifneq ($(NGINX_TREE)$(filter-out file,$(origin NGINX_SOURCE)),)
all: $(NGINX_MODULE)
else
.PHONY: nginx-module-skipped
all: nginx-module-skipped
nginx-module-skipped:
	@echo "The nginx module is not built: install nginx-dev, or set NGINX_SOURCE=DIR."
endif
