/* The paddings against OpenSSL's, on seeded random inputs. OpenSSL also takes the roots. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#include <openssl/evp.h>
#include <openssl/rsa.h>

#include "rsa/padding/parameters.h"
#include "tests/unit/crypto/key_maker.h"

/* Every remainder that matters to PSS, and the smallest key. */
static const unsigned key_sizes[] = {512, 1023, 1024, 1025, 1026, 2048};

enum {
    KEY_COUNT = sizeof key_sizes / sizeof key_sizes[0],
    TLS_1_0 = 0x0301,
    TLS_1_2 = 0x0303,
};

static struct pair {
    EVP_PKEY *theirs;
    struct rsa_key *ours;
} pairs[KEY_COUNT];

static const struct pair *const usual = &pairs[KEY_COUNT - 1];
static struct padding_context *salts;
static unsigned short seed[3] = {1, 2, 3};

static size_t random_below(size_t limit)
{
    return (size_t)nrand48(seed) % limit;
}

static const struct hash *random_mask_hash(void)
{
    const struct hash *hash = &hashes[random_below(HASH_COUNT)];
    return hash != HASH(MD5_SHA1) ? hash : HASH(SHA256);
}

static Batchrsa__Error check(const struct padding *padding, const struct rsa_key *key,
                             const uint8_t *input, size_t size)
{
    struct request_error error;
    return parameters_check(padding, key, (ProtobufCBinaryData){size, (uint8_t *)input}, &error)
               ? ERROR_CODE(NONE)
               : error.code;
}

static void random_fill(uint8_t *bytes, size_t size, unsigned least)
{
    for (size_t i = 0; i < size; i++) {
        bytes[i] = (uint8_t)(least + random_below(256 - least));
    }
}

static EVP_PKEY_CTX *begin(const struct pair *pair, int (*init)(EVP_PKEY_CTX *), int padding)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(pair->theirs, NULL);
    assert_int_equal(init(context), 1);
    assert_int_equal(EVP_PKEY_CTX_set_rsa_padding(context, padding), 1);
    return context;
}

static void take_root(const struct pair *pair, const uint8_t *input, uint8_t *output)
{
    EVP_PKEY_CTX *context = begin(pair, EVP_PKEY_decrypt_init, RSA_NO_PADDING);
    size_t size = pair->ours->bytes;
    assert_int_equal(EVP_PKEY_decrypt(context, output, &size, input, size), 1);
    EVP_PKEY_CTX_free(context);
}

/* Whether the request passes its check. */
static bool sign(const struct pair *pair, const struct padding *padding, const uint8_t *digest,
                 uint8_t *signature)
{
    Batchrsa__Error error = check(padding, pair->ours, digest, padding->hash->size);
    if (error != BATCHRSA__ERROR__ERROR_NONE) {
        assert_int_equal(error, BATCHRSA__ERROR__ERROR_INVALID_ARGUMENT);
        return false;
    }
    uint8_t block[KEY_MAX_BYTES];
    assert_true(padding_encode(salts, padding, pair->ours, digest, block));
    take_root(pair, block, signature);
    return true;
}

static void pkcs1_signatures_equal_openssls(void **state)
{
    (void)state;
    for (const struct pair *pair = pairs; pair < pairs + KEY_COUNT; pair++) {
        for (const struct hash *hash = hashes; hash < hashes + HASH_COUNT; hash++) {
            uint8_t digest[HASH_MAX_BYTES];
            uint8_t ours[KEY_MAX_BYTES];
            uint8_t theirs[KEY_MAX_BYTES];
            size_t size = sizeof theirs;
            random_fill(digest, sizeof digest, 0);
            EVP_PKEY_CTX *context = begin(pair, EVP_PKEY_sign_init, RSA_PKCS1_PADDING);
            assert_int_equal(EVP_PKEY_CTX_set_signature_md(context, EVP_get_digestbynid(hash->nid)),
                             1);
            bool fits = EVP_PKEY_sign(context, theirs, &size, digest, hash->size) == 1;
            EVP_PKEY_CTX_free(context);
            struct padding padding = {.scheme = PADDING_SIGN_PKCS1, .hash = hash};
            assert_int_equal(sign(pair, &padding, digest, ours), fits);
            if (fits) {
                assert_memory_equal(ours, theirs, size);
            }
        }
    }
}

static void check_pss(const struct pair *pair, const struct hash *hash, int asked, int meant,
                      int most)
{
    struct padding padding = {.scheme = PADDING_SIGN_PSS,
                              .hash = hash,
                              .mgf1_hash = random_mask_hash(),
                              .salt_length = asked};
    uint8_t digest[HASH_MAX_BYTES];
    uint8_t signature[KEY_MAX_BYTES];
    random_fill(digest, sizeof digest, 0);
    bool fits = meant >= 0 && meant <= most;
    assert_int_equal(sign(pair, &padding, digest, signature), fits);
    if (!fits) {
        return;
    }
    EVP_PKEY_CTX *context = begin(pair, EVP_PKEY_verify_init, RSA_PKCS1_PSS_PADDING);
    assert_int_equal(EVP_PKEY_CTX_set_signature_md(context, EVP_get_digestbynid(hash->nid)), 1);
    assert_int_equal(
        EVP_PKEY_CTX_set_rsa_mgf1_md(context, EVP_get_digestbynid(padding.mgf1_hash->nid)), 1);
    assert_int_equal(EVP_PKEY_CTX_set_rsa_pss_saltlen(context, meant), 1);
    assert_int_equal(EVP_PKEY_verify(context, signature, pair->ours->bytes, digest, hash->size), 1);
    EVP_PKEY_CTX_free(context);
}

static void openssl_verifies_pss_with_every_salt_that_fits(void **state)
{
    (void)state;
    for (const struct pair *pair = pairs; pair < pairs + KEY_COUNT; pair++) {
        for (const struct hash *hash = hashes; hash < hashes + HASH_COUNT; hash++) {
            if (hash == HASH(MD5_SHA1)) {
                continue;
            }
            int digest_size = EVP_MD_get_size(EVP_get_digestbynid(hash->nid));
            int most = (int)(pair->ours->base.bits + 6) / 8 - digest_size - 2;
            check_pss(pair, hash, PADDING_SALT_DIGEST, digest_size, most);
            check_pss(pair, hash, PADDING_SALT_MAX, most, most);
            const int lengths[] = {0, 1, (int)random_below(200), abs(most), abs(most) + 1, -3};
            for (size_t i = 0; i < sizeof lengths / sizeof lengths[0]; i++) {
                check_pss(pair, hash, lengths[i], lengths[i], most);
            }
        }
    }
}

static void salts_do_not_repeat(void **state)
{
    (void)state;
    enum {
        ROUNDS = 300 /* more than two refills of the store */
    };
    static uint8_t blocks[ROUNDS][KEY_MAX_BYTES];
    const uint8_t digest[HASH_MAX_BYTES] = {0};
    struct padding padding = {.scheme = PADDING_SIGN_PSS,
                              .hash = HASH(SHA256),
                              .mgf1_hash = HASH(SHA256),
                              .salt_length = PADDING_SALT_DIGEST};
    for (size_t i = 0; i < ROUNDS; i++) {
        assert_true(padding_encode(salts, &padding, usual->ours, digest, blocks[i]));
        for (size_t j = 0; j < i; j++) {
            assert_true(memcmp(blocks[i], blocks[j], usual->ours->bytes) != 0);
        }
    }
}

/* A message of NULL stands for a failure. */
static void expect_decoded(const struct padding *padding, const struct rsa_key *key,
                           const uint8_t *ciphertext, uint8_t *block, const uint8_t *message,
                           size_t size)
{
    uint8_t expected[KEY_MAX_BYTES] = {0};
    if (message != NULL) {
        memcpy(expected, message, size);
    }
    size_t found = SIZE_MAX;
    assert_int_equal(padding_decode(padding, key, ciphertext, block, &found), message != NULL);
    assert_int_equal(found, size);
    assert_memory_equal(block, expected, key->bytes);
}

static void round_trip(const struct pair *pair, const struct padding *padding,
                       EVP_PKEY_CTX *encryptor, size_t size)
{
    uint8_t message[KEY_MAX_BYTES];
    uint8_t ciphertext[KEY_MAX_BYTES];
    uint8_t block[KEY_MAX_BYTES];
    size_t ciphertext_size = sizeof ciphertext;
    /* Zeros and ones, which could be taken for separators. */
    for (size_t i = 0; i < size; i++) {
        message[i] = (uint8_t)random_below(3);
    }
    assert_int_equal(EVP_PKEY_encrypt(encryptor, ciphertext, &ciphertext_size, message, size), 1);
    assert_int_equal(check(padding, pair->ours, ciphertext, ciphertext_size),
                     BATCHRSA__ERROR__ERROR_NONE);
    take_root(pair, ciphertext, block);
    expect_decoded(padding, pair->ours, ciphertext, block, message, size);
}

static void check_oaep(const struct pair *pair, const struct hash *hash)
{
    uint8_t label[200] = {0};
    struct padding padding = {
        .scheme = PADDING_DECRYPT_OAEP, .hash = hash, .mgf1_hash = random_mask_hash()};
    size_t overhead = 2 * hash->size + 2;
    if (pair->ours->bytes < overhead) {
        assert_int_equal(check(&padding, pair->ours, label, pair->ours->bytes),
                         BATCHRSA__ERROR__ERROR_INVALID_ARGUMENT);
        return;
    }
    EVP_PKEY_CTX *context = begin(pair, EVP_PKEY_encrypt_init, RSA_PKCS1_OAEP_PADDING);
    assert_int_equal(EVP_PKEY_CTX_set_rsa_oaep_md(context, EVP_get_digestbynid(hash->nid)), 1);
    assert_int_equal(
        EVP_PKEY_CTX_set_rsa_mgf1_md(context, EVP_get_digestbynid(padding.mgf1_hash->nid)), 1);
    size_t most = pair->ours->bytes - overhead;
    round_trip(pair, &padding, context, 0);
    round_trip(pair, &padding, context, most);
    padding.label = label;
    padding.label_size = 1 + random_below(sizeof label);
    random_fill(label, sizeof label, 0);
    void *copy = OPENSSL_memdup(label, padding.label_size);
    assert_int_equal(EVP_PKEY_CTX_set0_rsa_oaep_label(context, copy, (int)padding.label_size), 1);
    round_trip(pair, &padding, context, random_below(most + 1));
    EVP_PKEY_CTX_free(context);
}

static void oaep_opens_what_openssl_encrypts(void **state)
{
    (void)state;
    for (const struct pair *pair = pairs; pair < pairs + KEY_COUNT; pair++) {
        for (const struct hash *hash = hashes; hash < hashes + HASH_COUNT; hash++) {
            if (hash == HASH(MD5_SHA1)) {
                continue;
            }
            check_oaep(pair, hash);
        }
    }
}

/* The message is empty, so that every byte but the seed's has just one right value. */
static void oaep_fails_for_any_wrong_byte(void **state)
{
    (void)state;
    enum {
        SEED = 1,
        DATA = 33,
        SIZE = 256
    };
    struct padding padding = {
        .scheme = PADDING_DECRYPT_OAEP, .hash = HASH(SHA256), .mgf1_hash = HASH(SHA256)};
    for (size_t place = 0; place < SIZE; place++) {
        uint8_t block[SIZE] = {[SIZE - 1] = 1};
        assert_true(hash_bytes(HASH(SHA256), NULL, 0, block + DATA));
        block[place] ^= place == SIZE - 1 ? 1 : 2 << random_below(7);
        assert_true(
            hash_mgf1_xor(HASH(SHA256), block + SEED, DATA - SEED, block + DATA, SIZE - DATA));
        assert_true(
            hash_mgf1_xor(HASH(SHA256), block + DATA, SIZE - DATA, block + SEED, DATA - SEED));
        bool harmless = place >= SEED && place < DATA;
        expect_decoded(&padding, usual->ours, NULL, block, harmless ? (const uint8_t *)"" : NULL,
                       0);
    }
}

static void pkcs1_opens_what_openssl_encrypts(void **state)
{
    (void)state;
    struct padding padding = {.scheme = PADDING_DECRYPT_PKCS1};
    for (const struct pair *pair = pairs; pair < pairs + KEY_COUNT; pair++) {
        EVP_PKEY_CTX *context = begin(pair, EVP_PKEY_encrypt_init, RSA_PKCS1_PADDING);
        for (size_t size = 0; size <= pair->ours->bytes - 11; size++) {
            round_trip(pair, &padding, context, size);
        }
        EVP_PKEY_CTX_free(context);
    }
}

static void make_pkcs1_block(uint8_t *block, size_t block_size, size_t size, uint16_t version)
{
    random_fill(block, block_size, 1);
    block[0] = 0;
    block[1] = 2;
    block[block_size - size - 1] = 0;
    block[block_size - size] = (uint8_t)(version >> 8);
    block[block_size - size + 1] = (uint8_t)version;
}

/* Random ciphertexts will do: the decoders only hash them. */
static void a_rejection_depends_on_the_ciphertext_alone(void **state)
{
    (void)state;
    const struct rsa_key *key = usual->ours;
    struct padding padding = {.scheme = PADDING_DECRYPT_PKCS1};
    uint8_t ciphertext[KEY_MAX_BYTES];
    uint8_t synthetic[KEY_MAX_BYTES] = {0};
    size_t size = 0;
    random_fill(ciphertext, key->bytes, 0);
    assert_true(padding_decode(&padding, key, ciphertext, synthetic, &size));
    /* A wrong first or second byte, a zero among the next eight, and no zero at all. */
    for (size_t place = 0; place <= 10; place++) {
        uint8_t block[KEY_MAX_BYTES];
        make_pkcs1_block(block, key->bytes, 48, TLS_1_2);
        block[place < 10 ? place : key->bytes - 49] = place < 2 || place == 10;
        expect_decoded(&padding, key, ciphertext, block, synthetic, size);
    }
}

static void premaster_of(const uint8_t *ciphertext, const uint8_t *block, uint16_t version,
                         uint16_t alternate, uint8_t *premaster)
{
    struct padding padding = {.scheme = PADDING_DECRYPT_PREMASTER,
                              .client_version = version,
                              .alternate_version = alternate};
    size_t size = 0;
    memcpy(premaster, block, usual->ours->bytes);
    assert_true(padding_decode(&padding, usual->ours, ciphertext, premaster, &size));
    assert_int_equal(size, 48);
}

static void a_premaster_needs_its_length_and_version(void **state)
{
    (void)state;
    size_t bytes = usual->ours->bytes;
    uint8_t ciphertext[KEY_MAX_BYTES];
    uint8_t block[KEY_MAX_BYTES] = {0};
    uint8_t substitute[KEY_MAX_BYTES];
    uint8_t output[KEY_MAX_BYTES];
    random_fill(ciphertext, bytes, 0);
    premaster_of(ciphertext, block, TLS_1_2, 0, substitute);
    assert_memory_equal(substitute, "\3\3", 2);

    const uint16_t versions[] = {TLS_1_2, TLS_1_0, 0x0203, 0};
    for (size_t i = 0; i < sizeof versions / sizeof versions[0]; i++) {
        for (size_t size = 47; size <= 49; size++) {
            make_pkcs1_block(block, bytes, size, versions[i]);
            premaster_of(ciphertext, block, TLS_1_2, 0, output);
            bool good = size == 48 && versions[i] == TLS_1_2;
            assert_memory_equal(output, good ? block + bytes - 48 : substitute, 48);
        }
    }
    make_pkcs1_block(block, bytes, 48, TLS_1_0);
    premaster_of(ciphertext, block, TLS_1_2, TLS_1_0, output);
    assert_memory_equal(output, block + bytes - 48, 48);
}

/* If it looked at the padding itself, comparing the two operations would be an oracle. */
static void a_synthetic_message_counts_as_a_premaster(void **state)
{
    (void)state;
    struct padding padding = {.scheme = PADDING_DECRYPT_PKCS1};
    uint8_t ciphertext[KEY_MAX_BYTES];
    uint8_t message[KEY_MAX_BYTES];
    size_t size = 0;
    for (unsigned tries = 0; size != 48; tries++) {
        assert_true(tries < 10000);
        random_fill(ciphertext, usual->ours->bytes, 0);
        memset(message, 0, sizeof message);
        assert_true(padding_decode(&padding, usual->ours, ciphertext, message, &size));
    }
    const uint8_t bad_block[KEY_MAX_BYTES] = {0};
    uint8_t output[KEY_MAX_BYTES];
    premaster_of(ciphertext, bad_block, (uint16_t)(message[0] << 8 | message[1]), 0, output);
    assert_memory_equal(output, message, 48);
}

static void public_faults_are_named(void **state)
{
    (void)state;
    const struct rsa_key *key = usual->ours;
    uint8_t input[KEY_MAX_BYTES];
    rsa_export_public(key, key->modulus, input);
    struct padding padding = {.scheme = PADDING_DECRYPT_PREMASTER};
    assert_int_equal(check(&padding, key, input, key->bytes), BATCHRSA__ERROR__ERROR_OUT_OF_RANGE);
    input[key->bytes - 1]--;
    assert_int_equal(check(&padding, key, input, key->bytes), BATCHRSA__ERROR__ERROR_NONE);
    assert_int_equal(check(&padding, key, input, key->bytes - 1),
                     BATCHRSA__ERROR__ERROR_WRONG_LENGTH);
    assert_int_equal(check(&padding, key, input, key->bytes + 1),
                     BATCHRSA__ERROR__ERROR_WRONG_LENGTH);
    padding = (struct padding){.scheme = PADDING_SIGN_PSS, .hash = HASH(SHA256)};
    assert_int_equal(check(&padding, key, input, 31), BATCHRSA__ERROR__ERROR_WRONG_LENGTH);
}

static int set_up(void **state)
{
    (void)state;
    for (size_t i = 0; i < KEY_COUNT; i++) {
        char error[KEY_ERROR_BYTES];
        make_test_keys(i, key_sizes[i], 2, default_exponents, 1, &pairs[i].theirs);
        pairs[i].ours = rsa_key_new(pairs[i].theirs, "test key", error);
        assert_non_null(pairs[i].ours);
    }
    salts = padding_context_new();
    return salts == NULL;
}

static int tear_down(void **state)
{
    (void)state;
    for (size_t i = 0; i < KEY_COUNT; i++) {
        EVP_PKEY_free(pairs[i].theirs);
        key_release(&pairs[i].ours->base);
    }
    padding_context_free(salts);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pkcs1_signatures_equal_openssls),
        cmocka_unit_test(openssl_verifies_pss_with_every_salt_that_fits),
        cmocka_unit_test(salts_do_not_repeat),
        cmocka_unit_test(oaep_opens_what_openssl_encrypts),
        cmocka_unit_test(oaep_fails_for_any_wrong_byte),
        cmocka_unit_test(pkcs1_opens_what_openssl_encrypts),
        cmocka_unit_test(a_rejection_depends_on_the_ciphertext_alone),
        cmocka_unit_test(a_premaster_needs_its_length_and_version),
        cmocka_unit_test(a_synthetic_message_counts_as_a_premaster),
        cmocka_unit_test(public_faults_are_named),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
