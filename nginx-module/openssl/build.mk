# The part of the nginx module that makes the rest of a handshake cheaper. It needs only OpenSSL.

HANDSHAKE_OBJ := $(BUILD)/obj/nginx-module/openssl/speedups
HANDSHAKE_ARCHIVE := $(BUILD)/obj/libhandshake.a
HANDSHAKE_SOURCES := $(wildcard $(addprefix nginx-module/openssl/speedups/,*.c lanes/*.c))

$(HANDSHAKE_OBJ)/lanes/%.o: FILE_CFLAGS += $(if $(SANITIZE),-DLANES_CHECK_BOUNDS)

# The IFMA field again, in plain C. Only tests link it.
HANDSHAKE_IFMA_IN_C := $(HANDSHAKE_OBJ)/lanes/ifma_c.o
$(HANDSHAKE_IFMA_IN_C): nginx-module/openssl/speedups/lanes/ifma.c
	@mkdir -p $(@D)
	$(COMPILE) -DIFMA_IN_C -c $< -o $@

$(HANDSHAKE_ARCHIVE): $(call objects,$(HANDSHAKE_SOURCES) common/ct.c common/registers.c)
	rm -f $@
	$(AR) rcs $@ $^

ifeq ($(NGINX_TLS_LIBRARY),openssl)
$(NGINX_MODULE): $(HANDSHAKE_ARCHIVE)
endif
