# Stand-ins for devices: TLS clients on the libraries that devices use.

$(BUILD)/tests/device-mbedtls: DEVICE_LIBS = -lmbedtls -lmbedx509 -lmbedcrypto
$(BUILD)/tests/device-wolfssl: DEVICE_LIBS = $(call libraries,wolfssl)

$(BUILD)/tests/device-%: $(BUILD)/obj/tests/devices/%.o $(BUILD)/obj/tests/devices/main.o
	@mkdir -p $(@D)
	$(LINK) $^ $(DEVICE_LIBS) -o $@

DEVICE_LIBRARIES ?= mbedtls wolfssl
test-programs: $(DEVICE_LIBRARIES:%=$(BUILD)/tests/device-%)
