# make test-nginx-aws-lc runs the nginx system tests against the AWS-LC fixture, then again with the
# module under ASan and UBSan. The daemon and the clients are those of $(BUILD).

AWS_LC_MODULE_BUILD := $(abspath $(BUILD))/aws-lc-module
AWS_LC_SUITES += test-nginx-aws-lc

# The QUIC tests need an openssl command of release 3.2 or later.
AWS_LC_TEST_OPENSSL := $(if $(NEWEST_OPENSSL),$(NEWEST_PREFIX)/bin/openssl)

# $(call make_aws_lc_module,BUILD_DIRECTORY,VARIABLES) uses the same target as a production build.
make_aws_lc_module = $(MAKE) $(2) BUILD=$(1) NGINX_SOURCE=$(AWS_LC_NGINX_SOURCE) \
	nginx-module $(1)/tests/ngx_level_events_module.so

# $(call test_aws_lc_module,BUILD_DIRECTORY)
test_aws_lc_module = BATCHRSA_NGINX=$(AWS_LC_NGINX) BATCHRSA_NGINX_BUILD=$(1) \
	$(AWS_LC_TEST_OPENSSL:%=BATCHRSA_OPENSSL=%) \
	$(PYTEST) tests/system/nginx $(PYTEST_FLAGS)

.PHONY: aws-lc-module aws-lc-module-asan test-nginx-aws-lc
aws-lc: aws-lc-module

aws-lc-module: $(AWS_LC_NGINX)
	+$(call make_aws_lc_module,$(AWS_LC_MODULE_BUILD))
	install -C -t $(AWS_LC_PREFIX)/lib/nginx $(AWS_LC_MODULE_BUILD)/lib/nginx/$(notdir $(NGINX_MODULE))

aws-lc-module-asan: $(AWS_LC_NGINX)
	+$(call make_aws_lc_module,$(AWS_LC_MODULE_BUILD)/asan,$(ASAN))

test-nginx-aws-lc: test-programs aws-lc-module aws-lc-module-asan $(AWS_LC_TEST_OPENSSL)
	$(call test_aws_lc_module,$(AWS_LC_MODULE_BUILD))
	$(call test_aws_lc_module,$(AWS_LC_MODULE_BUILD)/asan)

# The crates have the headers of nginx, but configuring it needs the library. This nginx's
# configuration headers stand in, so that linting builds nothing.
NGINX_AWS_LC_TIDY := $(patsubst %,$(BUILD)/tidy/%.ok,$(call find_files,nginx-module/aws-lc/*.c))
$(NGINX_AWS_LC_TIDY): $(AWS_LC_CRATES_STAMP) $(NGINX_HEADERS)
$(NGINX_AWS_LC_TIDY): TIDY_FLAGS += $(AWS_LC_TIDY_FLAGS) $(NGINX_AWS_LC_CFLAGS) \
	$(call nginx_cflags,$(AWS_LC_NGINX_SOURCE),$(NGINX_OBJS))
