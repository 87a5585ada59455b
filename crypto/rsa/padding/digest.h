/* Hashing, MGF1 and HMAC, as paddings need them. */
#ifndef RSA_PADDING_DIGEST_H
#define RSA_PADDING_DIGEST_H

#include <stddef.h>
#include <stdint.h>

#include <openssl/sha.h>

#include "proto/hash.h"

enum {
    MGF1_MAX_SEED_BYTES = 1024,
    HMAC_BYTES = 32,
};

/* Data and seed may be secret. False: no memory, which SHA-1 and SHA-224 to SHA-512 never need. */
[[nodiscard]] bool hash_bytes(const struct hash *hash, const uint8_t *data, size_t size,
                              uint8_t *digest);
[[nodiscard]] bool hash_mgf1_xor(const struct hash *hash, const uint8_t *seed, size_t seed_size,
                                 uint8_t *target, size_t size);

/* HMAC-SHA-256, with the work on its key done once. As secret as the key. */
struct hmac {
    SHA256_CTX inner;
    SHA256_CTX outer;
};

void hmac_init(struct hmac *hmac, const uint8_t key[HMAC_BYTES]);
void hmac_compute(const struct hmac *hmac, const uint8_t *data, size_t size,
                  uint8_t tag[HMAC_BYTES]);

/*
 * For each number from `first` to below `end`, at most 256, writes at tags + number * HMAC_BYTES
 * the tag of that number, in two bytes, and the suffix, of at most 53.
 */
void hmac_count(const struct hmac *hmac, const uint8_t *suffix, size_t suffix_size, size_t first,
                size_t end, uint8_t *tags);

#endif
