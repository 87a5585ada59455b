/* RSA Laboratories' PSS vectors. They give the salt, which no request to the daemon can. */
#include <ctype.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#include <openssl/bn.h>
#include <openssl/evp.h>

#include "rsa/batch/batch.h"
#include "rsa/key/parts.h"
#include "rsa/padding/padding.h"
#include "tests/unit/crypto/key_maker.h"

struct field {
    size_t size;
    uint8_t bytes[KEY_MAX_BYTES];
};

/* Reads the lines of hexadecimal under the next such heading. False at the end of the file. */
static bool read_field(FILE *file, const char *heading, struct field *field)
{
    char line[256];
    do {
        if (fgets(line, sizeof line, file) == NULL) {
            return false;
        }
    } while (strncmp(line, heading, strlen(heading)) != 0);
    field->size = 0;
    while (fgets(line, sizeof line, file) != NULL && isxdigit(line[0])) {
        for (char *next = line; isxdigit(*next); next += strspn(next, " ")) {
            assert_true(field->size < sizeof field->bytes);
            field->bytes[field->size++] = (uint8_t)strtoul(next, &next, 16);
        }
    }
    return true;
}

static BIGNUM *read_number(FILE *file, const char *heading)
{
    struct field field = {0};
    assert_true(read_field(file, heading, &field));
    return BN_bin2bn(field.bytes, (int)field.size, NULL);
}

static struct family *read_key(FILE *file)
{
    struct rsa_parts parts = {.prime_count = 2};
    parts.exponent = read_number(file, "# RSA public exponent e:");
    parts.primes[0] = read_number(file, "# Prime p:");
    parts.primes[1] = read_number(file, "# Prime q:");
    EVP_PKEY *key = rsa_from_primes(parts.primes, 2, parts.exponent);
    struct family *family = make_test_family(&key, 1);
    EVP_PKEY_free(key);
    rsa_parts_clear(&parts);
    return family;
}

static void check_example(FILE *file, const struct rsa_key *key, struct prepared *prepared,
                          struct batch_worker *worker)
{
    struct field message = {0};
    struct field salt = {0};
    struct field signature = {0};
    assert_true(read_field(file, "# Message to be signed:", &message));
    assert_true(read_field(file, "# Salt:", &salt));
    assert_true(read_field(file, "# Signature:", &signature));
    struct padding padding = {.scheme = PADDING_SIGN_PSS,
                              .hash = HASH(SHA1),
                              .mgf1_hash = HASH(SHA1),
                              .salt_length = (int)salt.size};
    uint8_t digest[HASH_MAX_BYTES];
    uint8_t block[KEY_MAX_BYTES];
    uint8_t output[KEY_MAX_BYTES];
    assert_true(hash_bytes(HASH(SHA1), message.bytes, message.size, digest));
    assert_true(padding_encode_pss(&padding, key, digest, salt.bytes, block));
    struct batch_request item = {.prepared = prepared, .input = block, .output = output};
    assert_int_equal(batch_run(worker, &item, 1, 0), 0);
    assert_int_equal(signature.size, key->bytes);
    assert_memory_equal(output, signature.bytes, signature.size);
}

static void check_file(FILE *file)
{
    enum {
        KEYS = 10,
        EXAMPLES_PER_KEY = 6
    };
    const char *error = NULL;
    struct batch_engine *engine = batch_engine_new("auto", "inversion-free", &error);
    struct batch_worker *worker = batch_worker_new();
    assert_true(engine != NULL && worker != NULL);
    for (int i = 0; i < KEYS; i++) {
        struct family *family = read_key(file);
        struct prepared *prepared = prepared_new(engine, family);
        assert_non_null(prepared);
        for (int j = 0; j < EXAMPLES_PER_KEY; j++) {
            check_example(file, rsa_member(family, 0), prepared, worker);
        }
        prepared_free(prepared);
        family_free(family);
    }
    struct field rest;
    assert_false(read_field(file, "# Signature:", &rest));
    batch_worker_free(worker);
    batch_engine_free(engine);
}

static void all_sixty_signatures_match(void **state)
{
    (void)state;
    const char *folder = getenv("BATCHRSA_VECTORS");
    if (folder == NULL || folder[0] == '\0') {
        print_message("BATCHRSA_VECTORS does not name a folder of PKCS #1 test vectors\n");
        skip();
    }
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/pss-vect.txt", folder);
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    check_file(file);
    fclose(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(all_sixty_signatures_match)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
