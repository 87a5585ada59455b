# make test-constant-time: see docs/security.md.

SECRET_PATH := $(BUILD)/tests/secret_path

$(SECRET_PATH): WRAPPED := engine_kernel kernel_race openssl_race openssl_raise BN_lebin2bn \
	BN_bn2lebinpad
$(SECRET_PATH): $(call objects,tests/constant-time/secret_path.c tests/unit/crypto/pass_rig.c \
		tests/unit/crypto/key_maker.c) $(CRYPTO_ARCHIVE) $(PROTO_ARCHIVE) $(COMMON_ARCHIVE)
	@mkdir -p $(@D)
	@$(check_wrapped)
	$(LINK) $(WRAP_FLAGS) $^ $(CORE_LIBS) $(call libraries,cmocka) -o $@

$(BUILD)/tests/handshake_path: $(call objects,tests/constant-time/handshake_path.c) \
		$(HANDSHAKE_IFMA_IN_C) $(HANDSHAKE_ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) $^ $(call libraries,libcrypto) -o $@

.PHONY: test-constant-time
test-constant-time: $(SECRET_PATH) $(BUILD)/tests/handshake_path venv
	$(PYTEST) -n 0 tests/constant-time

THOROUGH_SUITES += test-constant-time
