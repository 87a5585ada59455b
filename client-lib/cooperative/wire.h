/* The extension's messages, for the client and for nginx. docs/cooperating-clients.md has them. */
#ifndef COOPERATIVE_WIRE_H
#define COOPERATIVE_WIRE_H

#include "batchrsa-cooperative.h"
#include "proto/cooperative.h"

enum {
    WIRE_EXTENSION_TYPE = 0xffb5, /* of those for private use */
    WIRE_EXTENSION_CONTEXT = SSL_EXT_CLIENT_HELLO | SSL_EXT_TLS1_2_SERVER_HELLO |
                             SSL_EXT_TLS1_2_AND_BELOW_ONLY | SSL_EXT_IGNORE_ON_RESUMPTION,
    WIRE_PUZZLE_SIZE = 32,
    WIRE_OFFER_SIZE = 6,
    WIRE_MAX_TERMS_SIZE = 2 + 4 + 4 + 1 + 2 * WIRE_PUZZLE_SIZE,
    /* OpenSSL reads a ClientKeyExchange of 2,048 bytes at most. Two of them are a length. */
    WIRE_MAX_EXCHANGE_SIZE = 2046,
};

/* In the ClientHello. */
struct wire_offer {
    uint32_t modes;
    uint32_t min_exponent;
};

/* The solution is the start with other values in its last bits. Its SHA-256 is the digest. */
struct wire_puzzle {
    uint8_t start[WIRE_PUZZLE_SIZE];
    uint8_t digest[WIRE_PUZZLE_SIZE];
};

/* In the ServerHello. */
struct wire_terms {
    struct batchrsa_cooperative_terms asked;
    struct wire_puzzle puzzle;
};

/* In the ClientKeyExchange, the ciphertext comes first. These are offsets from it. */
struct wire_layout {
    size_t powers; /* the sibling power, or the aided ones */
    size_t solution;
    size_t size;
};

void wire_write_offer(const struct wire_offer *offer, uint8_t out[WIRE_OFFER_SIZE]);
/* False if it is no offer of our version. */
[[nodiscard]] bool wire_read_offer(struct wire_offer *offer, const uint8_t *in, size_t size);

size_t wire_write_terms(const struct wire_terms *terms, uint8_t out[WIRE_MAX_TERMS_SIZE]);
/* Checks the form, not whether a client can accept the values. */
[[nodiscard]] bool wire_read_terms(struct wire_terms *terms, const uint8_t *in, size_t size);

struct wire_layout wire_layout(uint32_t modes, size_t modulus_size);

/* The fixed list: the odd primes below 1,024, and those from 65,536 to 66,560. */
bool wire_exponent_is_listed(uint32_t exponent);

/* Makes the last bits of a puzzle's start, at most 32, those of the value. */
void wire_set_last_bits(uint8_t start[WIRE_PUZZLE_SIZE], uint32_t bits, uint32_t value);

/*
 * Reads d_1 .. d_k from a client-aided certificate. False if they are missing or malformed. In
 * either case the caller frees the numbers, which it has set to NULL.
 */
[[nodiscard]] bool wire_read_vector(BIGNUM *vector[AIDED_POWERS], const X509 *certificate,
                                    const BIGNUM *modulus);

#endif
