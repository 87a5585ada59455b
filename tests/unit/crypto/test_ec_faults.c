/* No faulty Ed25519 signature leaves the daemon. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>
#include <openssl/evp.h>

#include "ec/ec.h"

static int faults_left;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
typeof(EVP_DigestSign) __real_EVP_DigestSign, __wrap_EVP_DigestSign;

int __wrap_EVP_DigestSign(EVP_MD_CTX *context, unsigned char *signature, size_t *size,
                          const unsigned char *message, size_t message_size)
{
    int made = __real_EVP_DigestSign(context, signature, size, message, message_size);
    if (faults_left > 0) {
        faults_left--;
        signature[40] ^= 1;
    }
    return made;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void sign_through_faults(int faults, Batchrsa__Error expected)
{
    char error[KEY_ERROR_BYTES];
    EVP_PKEY *source = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    struct key *key = ec_load(source, "key", NULL, error);
    assert_non_null(key);
    uint8_t text[] = "a message";
    Batchrsa__Sign sign = BATCHRSA__SIGN__INIT;
    sign.message = (ProtobufCBinaryData){sizeof text, text};
    Batchrsa__Request request = BATCHRSA__REQUEST__INIT;
    request.operation_case = BATCHRSA__REQUEST__OPERATION_SIGN;
    request.sign = &sign;
    struct crypto_request *crypto = test_calloc(1, ec_request_size(key, &request));
    crypto->key = key;
    assert_true(ec_check(crypto, &request, NULL, &(struct request_error){}));

    void *tools = ec_tools_new();
    faults_left = faults;
    assert_int_equal(ec_run(tools, &(struct crypto_pass){&crypto, 1, 0}), faults > 0);
    assert_int_equal(crypto->error, expected);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    assert_int_equal(EVP_DigestVerifyInit(context, NULL, NULL, NULL, source), 1);
    if (expected == BATCHRSA__ERROR__ERROR_NONE) {
        assert_int_equal(
            EVP_DigestVerify(context, crypto->output.data, crypto->output.len, text, sizeof text),
            1);
    } else {
        assert_int_equal(crypto->output.len, 0);
    }
    EVP_MD_CTX_free(context);
    ec_tools_free(tools);
    test_free(crypto);
    key_release(key);
    EVP_PKEY_free(source);
}

static void a_fault_is_counted_and_signed_again(void **state)
{
    (void)state;
    sign_through_faults(0, BATCHRSA__ERROR__ERROR_NONE);
    sign_through_faults(1, BATCHRSA__ERROR__ERROR_NONE);
}

static void a_second_fault_gives_no_signature(void **state)
{
    (void)state;
    sign_through_faults(2, BATCHRSA__ERROR__ERROR_INTERNAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fault_is_counted_and_signed_again),
        cmocka_unit_test(a_second_fault_gives_no_signature),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
