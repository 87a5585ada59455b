# make aws-lc builds AWS-LC, and an nginx on it, in $(AWS_LC), for tests and benchmarks. The makers
# of both publish their sources as Rust crates. AWS_LC=DIR shares one fixture between builds.
#
# Never install this nginx. It predates nginx's support for AWS-LC (1.29.2), so the recipe selects
# its BoringSSL branches in QUIC and in the check of a resumed session's server name. Without that
# check, a client can resume a session on another server that verifies client certificates.

AWS_LC ?= $(BUILD)/aws-lc
AWS_LC_CRATE_VERSION := 0.48.0
NGINX_CRATE_VERSION := 1.28.5

HAS_AWS_LC_TOOLS = $(shell command -v cargo >/dev/null && command -v cmake)
AWS_LC_PREFIX := $(abspath $(AWS_LC))
AWS_LC_CRATES := $(AWS_LC_PREFIX)/crates
AWS_LC_CRATES_STAMP := $(AWS_LC_CRATES)/$(AWS_LC_CRATE_VERSION)-$(NGINX_CRATE_VERSION).ok
AWS_LC_LIBRARY := $(AWS_LC_PREFIX)/lib/libssl.so
AWS_LC_CFLAGS := -isystem $(AWS_LC_PREFIX)/include
AWS_LC_LDFLAGS := -L$(AWS_LC_PREFIX)/lib -Wl,-rpath,$(AWS_LC_PREFIX)/lib
AWS_LC_NGINX := $(AWS_LC_PREFIX)/sbin/nginx
AWS_LC_NGINX_SOURCE := $(AWS_LC_CRATES)/vendor/nginx-src/nginx

# The system tests use none of the omitted modules.
AWS_LC_NGINX_FLAGS := --prefix=$(AWS_LC_PREFIX) --modules-path=$(AWS_LC_PREFIX)/lib/nginx \
	--build=test-fixture --with-compat --with-poll_module --with-stream=dynamic --with-mail=dynamic \
	$(patsubst %,--with-%_module,http_ssl http_v2 http_v3 stream_ssl mail_ssl) \
	$(patsubst %,--without-http_%_module,auth_basic autoindex browser charset empty_gif geo gzip \
		memcached mirror referer scgi split_clients ssi userid) \
	--with-cc-opt='-O2 -Wno-error -I$(AWS_LC_PREFIX)/include' \
	--with-ld-opt='-Wl,-z,relro,-z,now $(AWS_LC_LDFLAGS)'

# $(call run_logged,LOG,COMMANDS) prints the end of the log if the commands fail. They do not
# inherit this build's flags.
run_logged = (unset CFLAGS CPPFLAGS LDFLAGS MAKEFLAGS && $(2)) >$(1) 2>&1 \
	|| { tail -n 30 $(1) >&2; exit 1; }

$(AWS_LC_CRATES_STAMP):
	@tools/packages check aws-lc
	@test -n "$(HAS_AWS_LC_TOOLS)" || { echo "make aws-lc requires cargo and cmake." >&2; exit 1; }
	rm -rf $(AWS_LC_CRATES)
	cargo new --quiet --vcs none $(AWS_LC_CRATES)
	cd $(AWS_LC_CRATES) && cargo add --quiet --no-default-features \
		aws-lc-sys@=$(AWS_LC_CRATE_VERSION) nginx-src@=$(NGINX_CRATE_VERSION) && cargo vendor --quiet
	touch $@

$(AWS_LC_LIBRARY): $(AWS_LC_CRATES_STAMP)
	$(call run_logged,$(AWS_LC_PREFIX)/aws-lc.log,cd $(AWS_LC_CRATES) \
		&& cmake -S vendor/aws-lc-sys/aws-lc -B objects \
			-DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX=$(AWS_LC_PREFIX) \
			-DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_INSTALL_RPATH=$(AWS_LC_PREFIX)/lib \
			-DBUILD_SHARED_LIBS=ON -DBUILD_TESTING=OFF -DBUILD_TOOL=OFF -DDISABLE_GO=ON \
			-DDISABLE_PERL=ON \
		&& cmake --build objects --parallel $(JOBS) --target install)
	touch $@

$(AWS_LC_NGINX): $(AWS_LC_LIBRARY)
	cd $(AWS_LC_NGINX_SOURCE)/src && sed -i s/OPENSSL_IS_BORINGSSL/OPENSSL_IS_AWSLC/ event/quic/*.[ch] \
		event/ngx_event_openssl.h http/ngx_http_request.c stream/ngx_stream_ssl_module.c
	$(call run_logged,$(AWS_LC_PREFIX)/nginx.log,cd $(AWS_LC_NGINX_SOURCE) \
		&& sh auto/configure $(AWS_LC_NGINX_FLAGS) && make -f objs/Makefile -j$(JOBS) binary modules)
	install -D -t $(AWS_LC_PREFIX)/lib/nginx $(AWS_LC_NGINX_SOURCE)/objs/*.so
	install -D $(AWS_LC_NGINX_SOURCE)/objs/nginx $@

.PHONY: aws-lc
aws-lc: $(AWS_LC_NGINX)

# Without TLS_PREFIX, the adapter is compiled against the fixture.
ifndef TLS_PREFIX
TLS_PREFIX := $(AWS_LC_PREFIX)
$(TLS_HEADERS_STAMP): $(AWS_LC_LIBRARY)
endif

# Linting needs only the headers, which the crate has.
AWS_LC_TIDY_FLAGS := -isystem $(AWS_LC_CRATES)/vendor/aws-lc-sys/aws-lc/include

# One thorough suite runs all of AWS_LC_SUITES, so that only one process builds the fixture.
THOROUGH_SUITES += test-aws-lc
.PHONY: test-aws-lc
test-aws-lc:
	@tools/packages install aws-lc
	$(MAKE) aws-lc
	$(MAKE) --keep-going --jobs=1 $(AWS_LC_SUITES)
