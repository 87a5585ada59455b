/* What programs do with a key and the openssl command cannot. */
#include "fixture.h"

#include <string.h>

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/rsa.h>

#include "provider/embed.h"

static void a_reference_is_known_and_has_no_private_numbers(void **state)
{
    (void)state;
    EVP_PKEY *copy = EVP_PKEY_dup(reference);
    assert_true(batchrsa_provider_is_reference(reference));
    assert_true(batchrsa_provider_is_reference(copy));
    assert_false(batchrsa_provider_is_reference(real_key));
    assert_false(batchrsa_provider_is_reference(NULL));
    assert_int_equal(EVP_PKEY_eq(copy, real_key), 1);
    assert_int_equal(EVP_PKEY_eq(real_key, copy), 1);
    assert_int_equal(EVP_PKEY_get_base_id(copy), EVP_PKEY_RSA);
    assert_int_equal(EVP_PKEY_get_security_bits(copy), 112);
    assert_int_equal(ERR_peek_error(), 0);

    BIGNUM *number = NULL;
    assert_int_equal(EVP_PKEY_get_bn_param(copy, OSSL_PKEY_PARAM_RSA_D, &number), 0);
    EVP_PKEY_free(copy);
}

/* Signs "start" and "start, end" from one context, and then "again" after starting it over. */
static void sign_three_ways(EVP_PKEY *key, unsigned char signatures[3][KEY_BYTES])
{
    size_t size = KEY_BYTES;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    EVP_MD_CTX *copy = EVP_MD_CTX_new();
    assert_int_equal(EVP_DigestSignInit_ex(context, NULL, "sha-384", NULL, NULL, key, NULL), 1);
    assert_int_equal(EVP_DigestSignUpdate(context, "start", 5), 1);
    assert_int_equal(EVP_MD_CTX_copy_ex(copy, context), 1);
    assert_int_equal(EVP_DigestSignFinal(context, signatures[0], &size), 1);
    assert_int_equal(EVP_DigestSignUpdate(copy, ", end", 5), 1);
    assert_int_equal(EVP_DigestSignFinal(copy, signatures[1], &size), 1);
    assert_int_equal(EVP_DigestSignInit(context, NULL, NULL, NULL, NULL), 1);
    assert_int_equal(EVP_DigestSignUpdate(context, "again", 5), 1);
    assert_int_equal(EVP_DigestSignFinal(context, signatures[2], &size), 1);
    EVP_MD_CTX_free(context);
    EVP_MD_CTX_free(copy);
}

static void contexts_can_be_copied_and_reused(void **state)
{
    (void)state;
    unsigned char ours[3][KEY_BYTES];
    unsigned char expected[3][KEY_BYTES];
    sign_three_ways(reference, ours);
    sign_three_ways(real_key, expected);
    assert_memory_equal(ours, expected, sizeof ours);
}

/* Left alone, OpenSSL makes keys with the provider that it happens to list first. */
static void an_ordinary_key_made_through_us_works(void **state)
{
    (void)state;
    EVP_PKEY *key = real_key_through_us();
    assert_false(batchrsa_provider_is_reference(key));

    unsigned char ours[3][KEY_BYTES];
    unsigned char expected[3][KEY_BYTES];
    sign_three_ways(key, ours);
    sign_three_ways(real_key, expected);
    assert_memory_equal(ours, expected, sizeof ours);
    EVP_PKEY_free(key);
}

static void encrypt_pkcs1(const unsigned char *in, size_t size, unsigned char out[KEY_BYTES])
{
    size_t out_size = KEY_BYTES;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(real_key, NULL);
    assert_int_equal(EVP_PKEY_encrypt_init(context), 1);
    assert_int_equal(EVP_PKEY_encrypt(context, out, &out_size, in, size), 1);
    EVP_PKEY_CTX_free(context);
}

static bool premaster_comes_back(unsigned sent, unsigned client, unsigned negotiated)
{
    unsigned char premaster[BATCHRSA_PREMASTER_SIZE] = {sent >> 8, sent & 0xff, 7, 7, 7};
    unsigned char ciphertext[KEY_BYTES];
    encrypt_pkcs1(premaster, sizeof premaster, ciphertext);

    int padding = RSA_PKCS1_WITH_TLS_PADDING;
    OSSL_PARAM params[] = {
        OSSL_PARAM_int(OSSL_ASYM_CIPHER_PARAM_PAD_MODE, &padding),
        OSSL_PARAM_uint(OSSL_ASYM_CIPHER_PARAM_TLS_CLIENT_VERSION, &client),
        OSSL_PARAM_uint(OSSL_ASYM_CIPHER_PARAM_TLS_NEGOTIATED_VERSION, &negotiated),
        OSSL_PARAM_END,
    };
    unsigned char out[BATCHRSA_PREMASTER_SIZE];
    size_t size = sizeof out;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(reference, NULL);
    assert_int_equal(EVP_PKEY_decrypt_init_ex(context, params), 1);
    assert_int_equal(EVP_PKEY_decrypt(context, out, &size, ciphertext, KEY_BYTES), 1);
    assert_int_equal(size, sizeof out);
    EVP_PKEY_CTX_free(context);
    return memcmp(out, premaster, size) == 0;
}

static void a_premaster_needs_one_of_the_two_versions(void **state)
{
    (void)state;
    assert_true(premaster_comes_back(0x0303, 0x0303, 0));
    assert_true(premaster_comes_back(0x0301, 0x0303, 0x0301));
    assert_false(premaster_comes_back(0x0301, 0x0303, 0));
}

static void a_ciphertext_may_lack_its_leading_zero(void **state)
{
    (void)state;
    unsigned char ciphertext[KEY_BYTES];
    do {
        encrypt_pkcs1((const unsigned char *)"short", 5, ciphertext);
    } while (ciphertext[0] != 0);

    unsigned char out[KEY_BYTES];
    size_t size = sizeof out;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(reference, NULL);
    assert_int_equal(EVP_PKEY_decrypt_init(context), 1);
    assert_int_equal(EVP_PKEY_decrypt(context, out, &size, ciphertext + 1, KEY_BYTES - 1), 1);
    assert_int_equal(size, 5);
    assert_memory_equal(out, "short", 5);
    EVP_PKEY_CTX_free(context);
}

/* Only CMS skips a plaintext that follows one with the size of a content key. */
static void test_pkcs1_plaintext_may_have_any_size(void **)
{
    const unsigned char plaintext[40] = {1};
    for (size_t plaintext_size = 1; plaintext_size <= sizeof plaintext; plaintext_size++) {
        unsigned char ciphertext[KEY_BYTES];
        encrypt_pkcs1(plaintext, plaintext_size, ciphertext);
        unsigned char out[KEY_BYTES];
        size_t size = sizeof out;
        EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(reference, nullptr);
        assert_int_equal(EVP_PKEY_decrypt_init(context), 1);
        assert_int_equal(EVP_PKEY_decrypt(context, out, &size, ciphertext, KEY_BYTES), 1);
        assert_int_equal(size, plaintext_size);
        assert_memory_equal(out, plaintext, size);
        EVP_PKEY_CTX_free(context);
    }
}

static void oaep_settings_survive_a_copy_and_can_be_read(void **state)
{
    (void)state;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(reference, NULL);
    assert_int_equal(EVP_PKEY_decrypt_init(context), 1);
    assert_int_equal(EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_OAEP_PADDING), 1);
    assert_int_equal(EVP_PKEY_CTX_set_rsa_oaep_md(context, EVP_sha384()), 1);
    assert_int_equal(EVP_PKEY_CTX_set0_rsa_oaep_label(context, OPENSSL_strdup("label"), 5), 1);
    EVP_PKEY_CTX *copy = EVP_PKEY_CTX_dup(context);
    EVP_PKEY_CTX_free(context);

    const EVP_MD *digest = NULL;
    unsigned char *label = NULL;
    assert_int_equal(EVP_PKEY_CTX_get_rsa_mgf1_md(copy, &digest), 1);
    assert_int_equal(EVP_MD_get_type(digest), NID_sha384);
    assert_int_equal(EVP_PKEY_CTX_get0_rsa_oaep_label(copy, &label), 5);
    assert_memory_equal(label, "label", 5);
    EVP_PKEY_CTX_free(copy);
}

static void a_small_buffer_is_an_error(void **state)
{
    (void)state;
    unsigned char digest[32] = {0};
    unsigned char out[KEY_BYTES - 1];
    size_t size = sizeof out;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(reference, NULL);
    assert_int_equal(EVP_PKEY_sign_init(context), 1);
    assert_int_equal(EVP_PKEY_CTX_set_signature_md(context, EVP_sha256()), 1);
    assert_true(EVP_PKEY_sign(context, out, &size, digest, sizeof digest) <= 0);
    assert_int_equal(ERR_GET_REASON(ERR_peek_error()), BATCHRSA_ERROR_BUFFER_TOO_SMALL);
    ERR_clear_error();
    EVP_PKEY_CTX_free(context);
}

struct hook_plan {
    enum batchrsa_hook_result result;
    enum batchrsa_error error;
    int calls;
};

static enum batchrsa_hook_result planned_hook(struct batchrsa_hook_call *call, void *data)
{
    struct hook_plan *plan = data;
    plan->calls++;
    call->error = plan->error;
    if (plan->result == BATCHRSA_HOOK_DONE) {
        batchrsa_client *client = NULL;
        call->output_size = call->output_capacity;
        batchrsa_open(call->socket_path, &client);
        batchrsa_call(client, call->request, call->output, &call->output_size);
        batchrsa_close(client);
    }
    return plan->result;
}

static void a_hook_may_carry_decline_or_fail(void **state)
{
    (void)state;
    struct hook_plan plan = {.result = BATCHRSA_HOOK_DONE};
    batchrsa_provider_set_hook(planned_hook, &plan);
    assert_true(signs_correctly(1));
    plan.result = BATCHRSA_HOOK_DECLINED;
    assert_true(signs_correctly(2));
    plan.result = BATCHRSA_HOOK_FAILED;
    plan.error = BATCHRSA_ERROR_OVERLOADED;
    assert_false(signs_correctly(3));
    assert_int_equal(ERR_GET_REASON(ERR_peek_error()), BATCHRSA_ERROR_OVERLOADED);
    ERR_clear_error();
    batchrsa_provider_set_hook(NULL, NULL);
    assert_true(signs_correctly(4));
    assert_int_equal(plan.calls, 3);
}

int run_operation_tests(void)
{
    const struct CMUnitTest operations[] = {
        cmocka_unit_test(a_reference_is_known_and_has_no_private_numbers),
        cmocka_unit_test(contexts_can_be_copied_and_reused),
        cmocka_unit_test(an_ordinary_key_made_through_us_works),
        cmocka_unit_test(a_premaster_needs_one_of_the_two_versions),
        cmocka_unit_test(a_ciphertext_may_lack_its_leading_zero),
        cmocka_unit_test(test_pkcs1_plaintext_may_have_any_size),
        cmocka_unit_test(oaep_settings_survive_a_copy_and_can_be_read),
        cmocka_unit_test(a_small_buffer_is_an_error),
        cmocka_unit_test(a_hook_may_carry_decline_or_fail),
    };
    return cmocka_run_group_tests(operations, NULL, NULL);
}
