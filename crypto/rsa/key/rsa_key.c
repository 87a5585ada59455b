/* i2d_RSA_PUBKEY() is many times faster than its replacement, which counts with 10,000 keys. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "rsa/key/rsa_key.h"

#include <stdio.h>
#include <string.h>

#include <openssl/bn.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/rsa.h>
#include <openssl/sha.h>
#include <openssl/x509.h>

#include "common/secret.h"

static_assert(GMP_NUMB_BITS == 64, "numbers are kept in 64-bit words");

enum {
    WORD_BYTES = sizeof(mp_limb_t),
    /* Anyone can find a shorter one, and a blinding factor might be a multiple of it. */
    MIN_PRIME_BITS = 128,
};

static const char no_memory[] = "out of memory";

static void sort_primes(struct rsa_parts *parts)
{
    BIGNUM **primes = parts->primes;
    for (unsigned i = 1; i < parts->prime_count; i++) {
        for (unsigned j = i; j > 0 && BN_cmp(primes[j - 1], primes[j]) > 0; j--) {
            BIGNUM *larger = primes[j - 1];
            primes[j - 1] = primes[j];
            primes[j] = larger;
        }
    }
}

/* The functions named fault_ return a cause for the user, or NULL if all is well. */

/* The primes are in ascending order. */
static const char *fault_in_shape(const struct rsa_parts *parts)
{
    if (parts->modulus == NULL || parts->exponent == NULL || parts->private_exponent == NULL) {
        return "not an RSA private key";
    }
    if (BN_num_bits(parts->modulus) > KEY_MAX_BITS) {
        return "the key has more than 8192 bits";
    }
    if (BN_num_bits(parts->modulus) < KEY_FLOOR_BITS) {
        return "the key has fewer than 512 bits";
    }
    if (parts->prime_count < 2 || BN_is_zero(parts->primes[0])) {
        return "the key does not include its primes";
    }
    if (parts->prime_count > KEY_MAX_PRIMES) {
        return "the key has more than 5 primes";
    }
    if (BN_num_bits(parts->primes[0]) < MIN_PRIME_BITS) {
        return "one of the key's primes has fewer than 128 bits";
    }
    if (!BN_is_odd(parts->exponent) || BN_is_one(parts->exponent) ||
        BN_cmp(parts->exponent, parts->modulus) >= 0) {
        return "the public exponent is not an odd number between 3 and the modulus";
    }
    if (BN_num_bytes(parts->private_exponent) > BN_num_bytes(parts->modulus)) {
        return "damaged key: the private exponent is longer than the modulus";
    }
    return NULL;
}

static const char *fault_in_product(const struct rsa_parts *parts, BN_CTX *scratch)
{
    BIGNUM *product = BN_CTX_get(scratch);
    if (product == NULL || !BN_one(product)) {
        return no_memory;
    }
    for (unsigned i = 0; i < parts->prime_count; i++) {
        if (i > 0 && BN_cmp(parts->primes[i - 1], parts->primes[i]) == 0) {
            return "two of the key's primes are the same";
        }
        if (!BN_mul(product, product, parts->primes[i], scratch)) {
            return no_memory;
        }
    }
    if (BN_cmp(product, parts->modulus) != 0) {
        return "damaged key: the primes do not multiply to the modulus";
    }
    return NULL;
}

/*
 * Also gives the prime's CRT exponent: the file's own CRT values are never used. One Fermat test
 * finds an accident, and the result check stops whatever a composite that passes it would spoil.
 */
static const char *fault_in_prime(const struct rsa_parts *parts, const BIGNUM *prime,
                                  BIGNUM *crt_exponent, BN_CTX *scratch)
{
    static const char composite[] = "damaged key: a factor of the modulus is not an odd prime";
    if (!BN_is_odd(prime) || BN_is_one(prime)) {
        return composite;
    }
    BIGNUM *order = BN_CTX_get(scratch);
    BIGNUM *two = BN_CTX_get(scratch);
    BIGNUM *power = BN_CTX_get(scratch);
    BIGNUM *product = BN_CTX_get(scratch);
    if (product == NULL || !BN_sub(order, prime, BN_value_one()) || !BN_set_word(two, 2) ||
        !BN_mod_exp_mont_consttime(power, two, order, prime, scratch, NULL) ||
        !BN_mod(crt_exponent, parts->private_exponent, order, scratch) ||
        !BN_mod_mul(product, crt_exponent, parts->exponent, order, scratch)) {
        return no_memory;
    }
    if (!BN_is_one(power)) {
        return composite;
    }
    if (!BN_is_one(product)) {
        return "damaged key: the private exponent does not match the public one";
    }
    return NULL;
}

/* Writes the number at *next, and moves that past it. */
static const mp_limb_t *store_number(const BIGNUM *number, size_t words, mp_limb_t **next)
{
    uint8_t bytes[KEY_MAX_BYTES];
    mp_limb_t *stored = *next;
    BN_bn2lebinpad(number, bytes, (int)(words * WORD_BYTES));
    for (size_t i = 0; i < words * WORD_BYTES; i++) {
        stored[i / WORD_BYTES] |= (mp_limb_t)bytes[i] << (8 * (i % WORD_BYTES));
    }
    *next += words;
    return stored;
}

static BIGNUM *public_number(const struct rsa_key *key, const mp_limb_t *number)
{
    uint8_t bytes[KEY_MAX_BYTES];
    rsa_export_public(key, number, bytes);
    return BN_bin2bn(bytes, (int)key->bytes, NULL);
}

static bool set_public_key(struct rsa_key *key)
{
    RSA *public_key = RSA_new();
    BIGNUM *modulus = public_number(key, key->modulus);
    BIGNUM *exponent = public_number(key, key->exponent);
    int size = 0;
    if (public_key != NULL && RSA_set0_key(public_key, modulus, exponent, NULL)) {
        size = i2d_RSA_PUBKEY(public_key, &key->base.public_key);
    } else {
        BN_free(modulus);
        BN_free(exponent);
    }
    RSA_free(public_key);
    key->base.public_key_size = size > 0 ? (size_t)size : 0;
    return size > 0 && SHA256(key->base.public_key, (size_t)size, key->base.id) != NULL;
}

static bool hash_number(const struct rsa_key *key, const BIGNUM *number, uint8_t *digest)
{
    uint8_t bytes[KEY_MAX_BYTES];
    BN_bn2binpad(number, bytes, (int)key->bytes);
    return SHA256(bytes, key->bytes, digest) != NULL;
}

/* One block holds the struct, its numbers and its path. */
static struct rsa_key *allocate(const struct rsa_parts *parts, const char *path)
{
    unsigned bits = (unsigned)BN_num_bits(parts->modulus);
    size_t words = (bits + 63) / 64;
    size_t path_offset = sizeof(struct rsa_key) + (2 + 2 * parts->prime_count) * words * WORD_BYTES;
    size_t path_size = strlen(path) + 1;
    struct rsa_key *key = secret_alloc_array(path_offset, path_size, 1);
    if (key == NULL) {
        return NULL;
    }
    atomic_init(&key->base.references, 1);
    key->base.path = memcpy((char *)key + path_offset, path, path_size);
    key->base.bits = bits;
    key->bytes = (bits + 7) / 8;
    key->words = words;
    key->exponent_bits = (unsigned)BN_num_bits(parts->exponent);
    key->prime_count = parts->prime_count;
    return key;
}

static const char *fill(struct rsa_key *key, const struct rsa_parts *parts, BN_CTX *scratch)
{
    mp_limb_t *next = (mp_limb_t *)(key + 1);
    key->modulus = store_number(parts->modulus, key->words, &next);
    key->exponent = store_number(parts->exponent, key->words, &next);
    BIGNUM *crt_exponent = BN_CTX_get(scratch);
    if (crt_exponent == NULL || !set_public_key(key) ||
        !hash_number(key, parts->modulus, key->base.family_id) ||
        !hash_number(key, parts->private_exponent, key->rejection_key)) {
        return no_memory;
    }
    const char *fault = fault_in_product(parts, scratch);
    for (unsigned i = 0; fault == NULL && i < key->prime_count; i++) {
        fault = fault_in_prime(parts, parts->primes[i], crt_exponent, scratch);
        key->primes[i].bits = (unsigned)BN_num_bits(parts->primes[i]);
        key->primes[i].value = store_number(parts->primes[i], key->words, &next);
        key->primes[i].crt_exponent = store_number(crt_exponent, key->words, &next);
    }
    return fault;
}

static const char *convert(const struct rsa_parts *parts, const char *path, struct rsa_key **key)
{
    const char *fault = no_memory;
    BN_CTX *scratch = BN_CTX_secure_new();
    *key = allocate(parts, path);
    if (scratch != NULL && *key != NULL) {
        BN_CTX_start(scratch);
        fault = fill(*key, parts, scratch);
        BN_CTX_end(scratch);
    }
    BN_CTX_free(scratch);
    return fault;
}

/* OpenSSL leaves out a hash that is the default of RFC 4055. */
static int hash_named_by(const EVP_PKEY *source, const char *parameter)
{
    char name[64];
    if (!EVP_PKEY_get_utf8_string_param(source, parameter, name, sizeof name, NULL)) {
        return NID_sha1;
    }
    EVP_MD *hash = EVP_MD_fetch(NULL, name, NULL);
    int nid = hash != NULL ? EVP_MD_get_type(hash) : NID_undef;
    EVP_MD_free(hash);
    return nid;
}

static const char *read_limits(const EVP_PKEY *source, struct pss_limits *limits)
{
    limits->pss_only = EVP_PKEY_is_a(source, "RSA-PSS");
    if (!limits->pss_only || !EVP_PKEY_get_int_param(source, OSSL_PKEY_PARAM_RSA_PSS_SALTLEN,
                                                     &limits->min_salt_length)) {
        return NULL;
    }
    limits->hash_nid = hash_named_by(source, OSSL_PKEY_PARAM_RSA_DIGEST);
    limits->mgf1_hash_nid = hash_named_by(source, OSSL_PKEY_PARAM_RSA_MGF1_DIGEST);
    bool known = limits->hash_nid != NID_undef && limits->mgf1_hash_nid != NID_undef;
    return known ? NULL : "the RSA-PSS key is restricted to a hash that OpenSSL does not provide";
}

/* Files of one key may differ in d, and in their limits. A plain copy must not lift those. */
static const char *set_apart_from_copies(struct rsa_key *key)
{
    const struct pss_limits *limits = &key->limits;
    key->base.strictness =
        limits->pss_only + (limits->hash_nid != 0 ? 1U + (unsigned)limits->min_salt_length : 0);
    struct {
        uint8_t rejection_key[sizeof key->rejection_key];
        int numbers[3];
    } traits = {.numbers = {(int)key->base.strictness, limits->hash_nid, limits->mgf1_hash_nid}};
    memcpy(traits.rejection_key, key->rejection_key, sizeof traits.rejection_key);
    return SHA256((const uint8_t *)&traits, sizeof traits, key->base.fingerprint) != NULL
               ? NULL
               : no_memory;
}

struct rsa_key *rsa_key_new(const EVP_PKEY *source, const char *path, char error[KEY_ERROR_BYTES])
{
    struct rsa_key *key = NULL;
    struct rsa_parts parts;
    rsa_parts_get(source, &parts);
    sort_primes(&parts);
    const char *fault = fault_in_shape(&parts);
    if (fault == NULL) {
        fault = convert(&parts, path, &key);
    }
    if (fault == NULL) {
        fault = read_limits(source, &key->limits);
    }
    if (fault == NULL) {
        fault = set_apart_from_copies(key);
    }
    rsa_parts_clear(&parts);
    secret_wipe_stack();
    ERR_clear_error();
    if (fault != NULL) {
        snprintf(error, KEY_ERROR_BYTES, "%s", fault);
        key_release((struct key *)key);
        return NULL;
    }
    return key;
}

uint64_t rsa_small_exponent(const struct rsa_key *key)
{
    return key->exponent_bits > 64 ? UINT64_MAX : key->exponent[0];
}

static uint8_t byte_of(const mp_limb_t *number, size_t index)
{
    return (uint8_t)(number[index / WORD_BYTES] >> (8 * (index % WORD_BYTES)));
}

bool rsa_accepts_var(const struct rsa_key *key, const uint8_t *number)
{
    for (size_t i = 0; i < key->bytes; i++) {
        uint8_t limit = byte_of(key->modulus, key->bytes - 1 - i);
        if (number[i] != limit) {
            return number[i] < limit;
        }
    }
    return false;
}

void rsa_export_public(const struct rsa_key *key, const mp_limb_t *number, uint8_t *bytes)
{
    for (size_t i = 0; i < key->bytes; i++) {
        bytes[i] = byte_of(number, key->bytes - 1 - i);
    }
}
