/* Public keys as JSON Web Keys write them. In the static archive only. */
#ifndef CLIENT_LIB_JWK_H
#define CLIENT_LIB_JWK_H

#include "batchrsa.h"
#include "proto/hash.h"

/* Room for the text of so many bytes, with the padding that is cut off, and a NUL. */
#define JWK_TEXT_BYTES(size) (((size) + 2) / 3 * 4 + 1)

enum {
    JWK_NUMBER_BYTES = JWK_TEXT_BYTES(BATCHRSA_MAX_OUTPUT),
    JWK_CANONICAL_BYTES = 2 * JWK_NUMBER_BYTES + 64,
    JWK_THUMBPRINT_BYTES = JWK_TEXT_BYTES(32),
};

/* Base64url, without padding. Returns text. */
char *jwk_encode(const uint8_t *bytes, size_t size, char *text);

/* The members that RFC 7638 requires, as a JSON object in the one form that it allows. */
char *jwk_canonical(const struct batchrsa_key *key, char json[JWK_CANONICAL_BYTES]);

/* Its SHA-256. False: no memory. */
[[nodiscard]] bool jwk_thumbprint(const struct batchrsa_key *key, char text[JWK_THUMBPRINT_BYTES]);

/* Whether a key's limits allow PSS as tokens have it: one hash, and a salt of the digest's size. */
bool jwk_allows_pss(const struct batchrsa_key *key, const struct hash *hash);

#endif
