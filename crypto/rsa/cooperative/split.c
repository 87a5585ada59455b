#include "rsa/cooperative/split.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <openssl/asn1t.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/sha.h>

#include "common/secret.h"

enum {
    FORMAT_VERSION = 1,
};

static const char pem_label[] = "BATCHRSA SPLIT";

/* These mirror the ASN.1, and have the field types that OpenSSL's templates want. */
typedef struct {
    BIGNUM *numbers[AIDED_POWERS];
} SHARES;

typedef struct {
    uint64_t numbers[AIDED_POWERS];
} FACTORS;

typedef struct {
    int32_t version;
    SHARES shares;
    FACTORS factors[2];
} SPLIT_FILE;

static_assert(AIDED_POWERS == 4, "the templates name each number");

/* clang-format off */
ASN1_SEQUENCE(SHARES) = {
    ASN1_SIMPLE(SHARES, numbers[0], BIGNUM),
    ASN1_SIMPLE(SHARES, numbers[1], BIGNUM),
    ASN1_SIMPLE(SHARES, numbers[2], BIGNUM),
    ASN1_SIMPLE(SHARES, numbers[3], BIGNUM),
} static_ASN1_SEQUENCE_END(SHARES)

ASN1_SEQUENCE(FACTORS) = {
    ASN1_EMBED(FACTORS, numbers[0], UINT64),
    ASN1_EMBED(FACTORS, numbers[1], UINT64),
    ASN1_EMBED(FACTORS, numbers[2], UINT64),
    ASN1_EMBED(FACTORS, numbers[3], UINT64),
} static_ASN1_SEQUENCE_END(FACTORS)

ASN1_SEQUENCE(SPLIT_FILE) = {
    ASN1_EMBED(SPLIT_FILE, version, INT32),
    ASN1_EMBED(SPLIT_FILE, shares, SHARES),
    ASN1_EMBED(SPLIT_FILE, factors[0], FACTORS),
    ASN1_EMBED(SPLIT_FILE, factors[1], FACTORS),
} static_ASN1_SEQUENCE_END(SPLIT_FILE)

void split_clear(struct split *split)
/* clang-format on */
{
    for (size_t i = 0; i < AIDED_POWERS; i++) {
        BN_free(split->shares[i]);
    }
    explicit_bzero(split, sizeof *split);
}

/* ---- The file ---- */

bool split_find(const char *key_path, char path[PATH_MAX])
{
    const char *ending = strrchr(basename(key_path), '.');
    int stem = (int)(ending != NULL ? (size_t)(ending - key_path) : strlen(key_path));
    return snprintf(path, PATH_MAX, "%.*s" SPLIT_ENDING, stem, key_path) < PATH_MAX &&
           faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static const char *decode(struct split *split, const uint8_t *der, long size)
{
    SPLIT_FILE *file = (SPLIT_FILE *)ASN1_item_d2i(NULL, &der, size, ASN1_ITEM_rptr(SPLIT_FILE));
    if (file == NULL) {
        return "the split is damaged, or from a later version of batchrsa";
    }
    const char *fault = file->version == FORMAT_VERSION ? NULL : "the split has an unknown version";
    memcpy(split->shares, file->shares.numbers, sizeof split->shares);
    memcpy(split->factors, file->factors, sizeof split->factors);
    file->shares = (SHARES){0};
    ASN1_item_free((ASN1_VALUE *)file, ASN1_ITEM_rptr(SPLIT_FILE));
    return fault;
}

const char *split_read(struct split *split, const char *path)
{
    *split = (struct split){0};
    /* Without stdio, whose buffers are not wiped. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0) {
        return strerror(errno);
    }
    BIO *input = BIO_new_fd(descriptor, BIO_NOCLOSE);
    uint8_t *der = NULL;
    long size = 0;
    const char *fault = "not a split in PEM, or a damaged one";
    if (input != NULL && PEM_bytes_read_bio(&der, &size, NULL, pem_label, input, NULL, "")) {
        fault = decode(split, der, size);
    }
    OPENSSL_clear_free(der, (size_t)size);
    BIO_free(input);
    close(descriptor);
    ERR_clear_error();
    secret_wipe_stack();
    return fault;
}

bool split_write(const struct split *split, BIO *pem)
{
    SPLIT_FILE file = {.version = FORMAT_VERSION};
    memcpy(file.shares.numbers, split->shares, sizeof split->shares);
    memcpy(file.factors, split->factors, sizeof split->factors);
    uint8_t *der = NULL;
    int size = ASN1_item_i2d((ASN1_VALUE *)&file, &der, ASN1_ITEM_rptr(SPLIT_FILE));
    bool ok = size > 0 && PEM_write_bio(pem, pem_label, "", der, size) > 0;
    OPENSSL_clear_free(der, size > 0 ? (size_t)size : 0);
    explicit_bzero(&file, sizeof file);
    return ok;
}

X509_EXTENSION *split_extension(const struct split *split)
{
    SHARES shares;
    memcpy(shares.numbers, split->shares, sizeof split->shares);
    ASN1_OBJECT *name = OBJ_txt2obj(AIDED_EXTENSION_OID, 1);
    ASN1_OCTET_STRING *value = ASN1_item_pack(&shares, ASN1_ITEM_rptr(SHARES), NULL);
    X509_EXTENSION *extension =
        name != NULL && value != NULL ? X509_EXTENSION_create_by_OBJ(NULL, name, 0, value) : NULL;
    ASN1_OCTET_STRING_free(value);
    ASN1_OBJECT_free(name);
    return extension;
}

/* ---- Whether it fits a key ---- */

static bool adds_up_var(const struct split *split, const struct rsa_key *key, unsigned prime)
{
    mpz_t value;
    mpz_t crt_exponent;
    mpz_roinit_n(value, key->primes[prime].value, (mp_size_t)key->words);
    mpz_roinit_n(crt_exponent, key->primes[prime].crt_exponent, (mp_size_t)key->words);
    mpz_t sum;
    mpz_t number;
    mpz_inits(sum, number, NULL);
    bool ok = true;
    for (size_t i = 0; ok && i < AIDED_POWERS; i++) {
        uint8_t bytes[KEY_MAX_BYTES] = {0};
        ok = BN_bn2binpad(split->shares[i], bytes, (int)key->bytes) > 0;
        mpz_import(number, key->bytes, 1, 1, 1, 0, bytes);
        mpz_addmul_ui(sum, number, split->factors[prime][i]);
    }
    mpz_sub_ui(number, value, 1);
    ok = ok && mpz_congruent_p(sum, crt_exponent, number);
    mpz_clears(sum, number, NULL);
    return ok;
}

const char *split_attach(const struct split *split, struct key *key)
{
    const struct rsa_key *own = rsa_key_of(key);
    bool fits = own->prime_count == 2 && adds_up_var(split, own, 0) && adds_up_var(split, own, 1);
    secret_wipe_stack();
    if (!fits) {
        return "the split belongs to another key, or is damaged";
    }
    for (size_t i = 0; i < AIDED_POWERS; i++) {
        uint64_t f = split->factors[0][i];
        uint64_t g = split->factors[1][i];
        if ((f & g & 1) == 0 || f == g) {
            return "the split is not safe: each f and g must be odd, and they must differ";
        }
    }
    uint8_t digest[sizeof key->fingerprint];
    key->attachment = secret_alloc(sizeof split->factors);
    if (key->attachment == NULL ||
        SHA256((const uint8_t *)split->factors, sizeof split->factors, digest) == NULL) {
        return "out of memory";
    }
    memcpy(key->attachment, split->factors, sizeof split->factors);
    for (size_t i = 0; i < sizeof digest; i++) {
        key->fingerprint[i] ^= digest[i];
    }
    secret_wipe_stack();
    return NULL;
}
