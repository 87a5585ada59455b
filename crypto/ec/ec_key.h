/* An elliptic private key, as bytes in secret memory. OpenSSL holds it only during a pass. */
#ifndef EC_EC_KEY_H
#define EC_EC_KEY_H

#include <openssl/types.h>

#include "keys/key.h"
#include "proto/batchrsa.pb-c.h"

enum {
    CURVE_COUNT = 3,
    EC_SECRET_MAX_BYTES = 48,
    EC_POINT_MAX_BYTES = 1 + 2 * EC_SECRET_MAX_BYTES,
    EC_SIGNATURE_MAX_BYTES = 8 + 2 * EC_SECRET_MAX_BYTES,
};

struct curve {
    Batchrsa__KeyType type;
    int nid;
    unsigned bits;
    size_t secret_size;
    uint64_t estimate; /* a first guess at the nanoseconds of a signature */
};

extern const struct curve curves[CURVE_COUNT];

struct ec_key {
    struct key base;
    const struct curve *curve;
    uint8_t secret[EC_SECRET_MAX_BYTES]; /* the big-endian scalar, or Ed25519's seed */
    uint8_t point[EC_POINT_MAX_BYTES];
    size_t point_size;
    char path[];
};

static inline const struct ec_key *ec_key_of(const struct key *key)
{
    return (const struct ec_key *)key;
}

static inline bool is_edwards(const struct curve *curve)
{
    return curve->type == BATCHRSA__KEY_TYPE__KEY_TYPE_ED25519;
}

[[nodiscard]] struct key *ec_load(const EVP_PKEY *source, const char *path,
                                  const struct key_settings *settings, char error[KEY_ERROR_BYTES]);

#endif
