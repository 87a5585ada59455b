# A cmocka program that calls the PKCS #11 module as the standard says. test_pkcs11.py starts it.

$(BUILD)/obj/tests/pkcs11/%.o: FILE_CFLAGS += $(PKCS11_CFLAGS)
$(BUILD)/tidy/tests/pkcs11/%.ok: TIDY_FLAGS += $(PKCS11_CFLAGS)

$(BUILD)/tests/pkcs11: $(call objects,tests/pkcs11/main.c $(PKCS11_SOURCES)) $(CLIENT_ARCHIVE) \
		$(PROTO_ARCHIVE) $(COMMON_ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) $^ $(CLIENT_LIBS) $(call libraries,cmocka) -o $@

test-programs: $(BUILD)/tests/pkcs11

.PHONY: lint-crypto11
lint-extra: lint-crypto11

lint-crypto11:
	$(GO) -C tests/pkcs11/crypto11 vet .
	! "$$($(GO) env GOROOT)/bin/gofmt" -l tests/pkcs11/crypto11 | grep .
