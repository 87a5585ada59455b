# test_faults.c gets between the stages of a pass.

$(BUILD)/tests/test_faults: WRAPPED := crt_in crt_out check_outputs kernel_trial raise_to_secret_exponent
$(BUILD)/obj/tests/unit/crypto/test_faults.o: FILE_CFLAGS += $(if $(SANITIZE),-DKERNEL_CHECK_BOUNDS)

$(BUILD)/tests/test_ec_faults: WRAPPED := EVP_DigestSign
