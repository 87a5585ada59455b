/*
 * The split of a private exponent, for client-aided RSA: public d_i, and secret f_i and g_i, with
 *
 *     d = sum of f_i d_i  mod p - 1,    d = sum of g_i d_i  mod q - 1,    p < q.
 *
 * docs/cooperating-clients.md gives the format of its file. Nothing here is on the request path.
 */
#ifndef RSA_COOPERATIVE_SPLIT_H
#define RSA_COOPERATIVE_SPLIT_H

#include <limits.h>

#include <openssl/types.h>
#include <openssl/x509.h>

#include "proto/cooperative.h"
#include "rsa/key/rsa_key.h"

#define SPLIT_ENDING ".split"

/* Secret: it gives the key away. */
struct split {
    BIGNUM *shares[AIDED_POWERS]; /* the d_i */
    uint64_t factors[2][AIDED_POWERS];
};

void split_clear(struct split *split);

/* ---- split_generate.c ---- */

/* A new key of two primes, with its split. NULL on failure. The caller clears the split. */
[[nodiscard]] EVP_PKEY *split_generate(unsigned bits, uint32_t min_exponent, struct split *split);

/* ---- split.c ---- */

/* Where a key's split belongs: beside it, with another ending. False: there is no such file. */
[[nodiscard]] bool split_find(const char *key_path, char path[PATH_MAX]);

/* Returns NULL, or the cause of a failure. The caller clears the split either way. */
[[nodiscard]] const char *split_read(struct split *split, const char *path);
[[nodiscard]] bool split_write(const struct split *split, BIO *pem);

/* The d_i, for a certificate or a request. NULL: no memory. */
[[nodiscard]] X509_EXTENSION *split_extension(const struct split *split);

/* Checks that it fits a key that is not shared yet, and attaches it. NULL, or the cause. */
[[nodiscard]] const char *split_attach(const struct split *split, struct key *key);

/* The secret f and g that are attached to a key, one after the other, or NULL. */
static inline const uint64_t *split_factors(const struct key *key)
{
    return key->attachment;
}

#endif
