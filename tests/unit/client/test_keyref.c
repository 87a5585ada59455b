/* The key reference format. Reading other kinds of PUBLIC file is in the system tests. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "formats/keyref.h"
#include "tests/unit/crypto/key_maker.h"

/* Version 1, which every later release must read: n = 0xc5, e = 3, and the socket "/s". */
static const uint8_t version_1[] = {
    0x30, 0x2e, 0x0c, 0x08, 'b',  'a',  't',  'c',  'h',  'r',  's',  'a',  0x02, 0x01, 0x01, 0x30,
    0x1b, 0x30, 0x0d, 0x06, 0x09, 0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 0x01, 0x01, 0x01, 0x05, 0x00,
    0x03, 0x0a, 0x00, 0x30, 0x07, 0x02, 0x02, 0x00, 0xc5, 0x02, 0x01, 0x03, 0x04, 0x02, '/',  's',
};

/* Version 2: the same as an RSA-PSS key, for SHA-384, MGF1 with SHA-256, and 48 bytes of salt. */
static const uint8_t version_2[] = {
    0x30, 0x62, 0x0c, 0x08, 0x62, 0x61, 0x74, 0x63, 0x68, 0x72, 0x73, 0x61, 0x02, 0x01, 0x02,
    0x30, 0x4f, 0x30, 0x41, 0x06, 0x09, 0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 0x01, 0x01, 0x0a,
    0x30, 0x34, 0xa0, 0x0f, 0x30, 0x0d, 0x06, 0x09, 0x60, 0x86, 0x48, 0x01, 0x65, 0x03, 0x04,
    0x02, 0x02, 0x05, 0x00, 0xa1, 0x1c, 0x30, 0x1a, 0x06, 0x09, 0x2a, 0x86, 0x48, 0x86, 0xf7,
    0x0d, 0x01, 0x01, 0x08, 0x30, 0x0d, 0x06, 0x09, 0x60, 0x86, 0x48, 0x01, 0x65, 0x03, 0x04,
    0x02, 0x01, 0x05, 0x00, 0xa2, 0x03, 0x02, 0x01, 0x30, 0x03, 0x0a, 0x00, 0x30, 0x07, 0x02,
    0x02, 0x00, 0xc5, 0x02, 0x01, 0x03, 0x04, 0x02, 0x2f, 0x73,
};

enum {
    LENGTH_AT = 1,
    MAGIC_END = 12,
    VERSION_AT = 14,
    HASH_AT = 46,
    MASK_AT = 63,
    SALT_AT = 83,
};

static void assert_written_as(const struct keyref *ref, const uint8_t *expected,
                              size_t expected_size)
{
    BIO *pem = BIO_new(BIO_s_mem());
    assert_true(keyref_write_pem(ref, pem));
    uint8_t *der = NULL;
    long size = 0;
    assert_true(PEM_bytes_read_bio(&der, &size, NULL, "BATCHRSA KEY REFERENCE", pem, NULL, NULL));
    assert_int_equal(size, expected_size);
    assert_memory_equal(der, expected, expected_size);
    OPENSSL_free(der);
    BIO_free(pem);
}

static void the_format_is_fixed(void **state)
{
    (void)state;
    struct keyref ref;
    assert_int_equal(keyref_parse_der(&ref, version_1, sizeof version_1), KEYREF_OK);
    assert_int_equal(ref.bits, 8);
    assert_int_equal(ref.modulus[0], 0xc5);
    assert_int_equal(ref.exponent[0], 3);
    assert_string_equal(ref.socket, "/s");
    assert_false(ref.pss.only);
    assert_written_as(&ref, version_1, sizeof version_1);

    struct keyref pss;
    assert_int_equal(keyref_parse_der(&pss, version_2, sizeof version_2), KEYREF_OK);
    assert_true(pss.pss.only);
    assert_int_equal(pss.pss.hash, BATCHRSA_SHA384);
    assert_int_equal(pss.pss.mgf1_hash, BATCHRSA_SHA256);
    assert_int_equal(pss.pss.min_salt_length, 48);
    assert_memory_equal(&pss.id, &ref.id, sizeof ref.id);
    assert_written_as(&pss, version_2, sizeof version_2);
}

static void an_unknown_restriction_is_not_dropped(void **state)
{
    (void)state;
    static const struct {
        size_t at;
        uint8_t value;
    } changes[] = {{HASH_AT, 0x7f}, {MASK_AT, 0x7f}, {SALT_AT, 0xff}};
    for (size_t i = 0; i < sizeof changes / sizeof changes[0]; i++) {
        struct keyref ref;
        uint8_t der[sizeof version_2];
        memcpy(der, version_2, sizeof der);
        der[changes[i].at] = changes[i].value;
        assert_int_equal(keyref_parse_der(&ref, der, sizeof der), KEYREF_DAMAGED);
    }
}

static void later_fields_are_ignored_and_later_versions_named(void **state)
{
    (void)state;
    struct keyref ref;
    uint8_t der[sizeof version_1 + 2] = {[sizeof version_1] = V_ASN1_NULL};
    memcpy(der, version_1, sizeof version_1);
    der[LENGTH_AT] += 2;
    assert_int_equal(keyref_parse_der(&ref, der, sizeof der), KEYREF_OK);
    der[VERSION_AT] = 4;
    assert_int_equal(keyref_parse_der(&ref, der, sizeof der), KEYREF_TOO_NEW);
}

static void damage_is_named_and_leaves_no_openssl_error(void **state)
{
    (void)state;
    struct keyref ref;
    for (size_t size = 0; size < sizeof version_1; size++) {
        assert_int_equal(keyref_parse_der(&ref, version_1, size),
                         size < MAGIC_END ? KEYREF_NOT_A_REFERENCE : KEYREF_DAMAGED);
    }
    uint8_t der[sizeof version_1];
    memcpy(der, version_1, sizeof der);
    der[sizeof der - 1] = '\0';
    assert_int_equal(keyref_parse_der(&ref, der, sizeof der), KEYREF_DAMAGED);
    assert_int_equal(ERR_peek_error(), 0);
}

static void the_id_is_the_hash_of_openssls_public_key(void **state)
{
    (void)state;
    EVP_PKEY *key = NULL;
    make_test_keys(1, 1024, 2, default_exponents, 1, &key);
    struct keyref ref;
    assert_true(keyref_from_pkey(&ref, key));

    uint8_t *der = NULL;
    int size = i2d_PUBKEY(key, &der);
    uint8_t id[BATCHRSA_KEY_ID_SIZE];
    assert_true(EVP_Digest(der, (size_t)size, id, NULL, EVP_sha256(), NULL));
    assert_memory_equal(ref.id.bytes, id, sizeof id);

    EVP_PKEY *public_key = keyref_public_key(&ref);
    assert_int_equal(EVP_PKEY_eq(public_key, key), 1);
    EVP_PKEY_free(public_key);
    OPENSSL_free(der);
    free_test_keys(&key, 1);
}

static void the_socket_is_chosen_in_order(void **state)
{
    (void)state;
    struct keyref ref = {0};
    setenv("BATCHRSA_SOCKET", "", 1);
    assert_string_equal(keyref_socket(&ref, NULL), BATCHRSA_DEFAULT_SOCKET);
    assert_true(keyref_set_socket(&ref, "/recorded"));
    assert_string_equal(keyref_socket(&ref, NULL), "/recorded");
    setenv("BATCHRSA_SOCKET", "/environment", 1);
    assert_string_equal(keyref_socket(&ref, NULL), "/environment");
    assert_string_equal(keyref_socket(&ref, "/override"), "/override");

    char too_long[KEYREF_SOCKET_BYTES + 1] = "";
    memset(too_long, '/', KEYREF_SOCKET_BYTES);
    assert_false(keyref_set_socket(&ref, too_long));
    assert_true(keyref_set_socket(&ref, too_long + 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_format_is_fixed),
        cmocka_unit_test(an_unknown_restriction_is_not_dropped),
        cmocka_unit_test(later_fields_are_ignored_and_later_versions_named),
        cmocka_unit_test(damage_is_named_and_leaves_no_openssl_error),
        cmocka_unit_test(the_id_is_the_hash_of_openssls_public_key),
        cmocka_unit_test(the_socket_is_chosen_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
