# The nginx module for cooperating clients. It is built with the main one, on OpenSSL only.

ifeq ($(NGINX_TLS_LIBRARY),openssl)

NGINX_COOPERATIVE_MODULE := $(BUILD)/lib/nginx/ngx_http_batchrsa_cooperative_module.so
NGINX_COOPERATIVE_SOURCES := $(wildcard nginx-module/cooperative/*.c)
NGINX_COOPERATIVE_OBJECTS := $(call objects,$(NGINX_COOPERATIVE_SOURCES))
NGINX_COOPERATIVE_TIDY := $(patsubst %,$(BUILD)/tidy/%.ok,$(NGINX_COOPERATIVE_SOURCES))

$(NGINX_COOPERATIVE_OBJECTS) $(NGINX_COOPERATIVE_TIDY): $(NGINX_HEADERS)
$(NGINX_COOPERATIVE_OBJECTS): private FILE_CFLAGS += $(NGINX_MODULE_CFLAGS)
$(NGINX_COOPERATIVE_TIDY): TIDY_FLAGS += $(NGINX_MODULE_CFLAGS)

$(NGINX_COOPERATIVE_MODULE): $(NGINX_COOPERATIVE_OBJECTS) $(COOPERATIVE_ARCHIVE) $(CLIENT_ARCHIVE) \
		$(PROTO_ARCHIVE) $(COMMON_ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,--exclude-libs,ALL $^ $(call libraries,libssl) $(CLIENT_LIBS) -o $@

nginx-module test-programs: $(NGINX_COOPERATIVE_MODULE)

ifneq ($(NGINX_TREE)$(filter-out file,$(origin NGINX_SOURCE)),)
all: $(NGINX_COOPERATIVE_MODULE)
endif

endif
