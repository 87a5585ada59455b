# The nginx module on AWS-LC. make nginx-module NGINX_SOURCE=DIR selects it if that tree is
# configured for AWS-LC, and compiles libbatchrsa against the same headers.

NGINX_AWS_LC_CFLAGS := -include nginx-module/aws-lc/ngx_batchrsa_compat.h

ifeq ($(NGINX_TLS_LIBRARY),aws-lc)
TLS_PREFIX := $(strip $(NGINX_AWS_LC_PREFIX))
NGINX_MODULE_CFLAGS += $(TLS_CFLAGS) $(NGINX_AWS_LC_CFLAGS)
endif
