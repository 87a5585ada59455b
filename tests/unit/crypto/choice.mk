# test_choice.c makes up its own timings, and looks at what OpenSSL is given.

$(BUILD)/tests/test_choice: WRAPPED := kernel_race openssl_race BN_mod_exp_mont_consttime_x2
