/* HMAC on OpenSSL's SHA-256 and SHA-384, without the fetches and copies of its own HMAC. */
#ifndef HANDSHAKE_HMAC_H
#define HANDSHAKE_HMAC_H

#include <stddef.h>
#include <stdint.h>

#include <openssl/core_dispatch.h>

enum {
    HASH_MOST_BYTES = 48,
    HASH_LARGEST_BLOCK = 128
};

struct hash {
    const char *name;
    size_t size;
    size_t block_size;
    uint8_t of_nothing[HASH_MOST_BYTES];
    OSSL_FUNC_digest_newctx_fn *create;
    OSSL_FUNC_digest_init_fn *init;
    OSSL_FUNC_digest_update_fn *update;
    OSSL_FUNC_digest_final_fn *final;
    OSSL_FUNC_digest_freectx_fn *destroy;
};

struct bytes {
    const void *data;
    size_t size;
};

/* False unless both hashes are the default provider's. Comes before the rest. */
[[nodiscard]] bool hashes_find(void);

/* By a parameter that holds OpenSSL's first name for it. NULL for any other. */
const struct hash *hash_named(const OSSL_PARAM *name);

/* The key is no longer than a block. `out` takes the hash's size, and may be a part or the key. */
[[nodiscard]] bool hmac(const struct hash *hash, struct bytes key, const struct bytes *parts,
                        size_t count, uint8_t *out);

#endif
