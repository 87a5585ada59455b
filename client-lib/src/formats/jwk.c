#include "jwk.h"

#include <stdio.h>
#include <string.h>

#include <openssl/evp.h>
#include <openssl/sha.h>

char *jwk_encode(const uint8_t *bytes, size_t size, char *text)
{
    EVP_EncodeBlock((uint8_t *)text, bytes, (int)size);
    text[strcspn(text, "=")] = '\0';
    for (char *next = text; (next = strpbrk(next, "+/")) != NULL;) {
        *next = *next == '+' ? '-' : '_';
    }
    return text;
}

/* Base64url needs no escapes. */
char *jwk_canonical(const struct batchrsa_key *key, char json[JWK_CANONICAL_BYTES])
{
    char first[JWK_NUMBER_BYTES];
    char second[JWK_NUMBER_BYTES];
    size_t half = key->point_size / 2;
    switch (key->type) {
    case BATCHRSA_KEY_RSA:
        snprintf(json, JWK_CANONICAL_BYTES, "{\"e\":\"%s\",\"kty\":\"RSA\",\"n\":\"%s\"}",
                 jwk_encode(key->exponent, key->exponent_size, first),
                 jwk_encode(key->modulus, key->modulus_size, second));
        break;
    case BATCHRSA_KEY_P256:
    case BATCHRSA_KEY_P384:
        snprintf(json, JWK_CANONICAL_BYTES,
                 "{\"crv\":\"P-%u\",\"kty\":\"EC\",\"x\":\"%s\",\"y\":\"%s\"}", key->bits,
                 jwk_encode(key->point + 1, half, first),
                 jwk_encode(key->point + 1 + half, half, second));
        break;
    case BATCHRSA_KEY_ED25519:
        snprintf(json, JWK_CANONICAL_BYTES, "{\"crv\":\"Ed25519\",\"kty\":\"OKP\",\"x\":\"%s\"}",
                 jwk_encode(key->point, key->point_size, first));
        break;
    }
    return json;
}

bool jwk_thumbprint(const struct batchrsa_key *key, char text[JWK_THUMBPRINT_BYTES])
{
    char json[JWK_CANONICAL_BYTES] = "";
    jwk_canonical(key, json);
    uint8_t digest[SHA256_DIGEST_LENGTH];
    if (SHA256((const uint8_t *)json, strlen(json), digest) == NULL) {
        return false;
    }
    jwk_encode(digest, sizeof digest, text);
    return true;
}

bool jwk_allows_pss(const struct batchrsa_key *key, const struct hash *hash)
{
    return key->pss_hash == BATCHRSA_HASH_UNSET ||
           (hash_by_id(key->pss_hash) == hash && hash_by_id(key->pss_mgf1_hash) == hash &&
            key->pss_min_salt_length <= hash->size);
}
