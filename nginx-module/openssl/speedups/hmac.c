#include "hmac.h"

#include <string.h>

#include "stock.h"

enum {
    HASH_COUNT = 2,
    INNER_PAD = 0x36,
    OUTER_PAD = 0x5c
};

static struct hash hashes[HASH_COUNT] = {
    {.name = "SHA2-256", .size = 32, .block_size = 64},
    {.name = "SHA2-384", .size = 48, .block_size = 128},
};

static bool digest(const struct hash *hash, void *state, struct bytes first,
                   const struct bytes *parts, size_t count, uint8_t *out)
{
    bool ok = hash->init(state, NULL) && hash->update(state, first.data, first.size);
    for (size_t i = 0; ok && i < count; i++) {
        ok = hash->update(state, parts[i].data, parts[i].size);
    }
    size_t size = 0;
    return ok && hash->final(state, out, &size, hash->size);
}

static bool find(struct hash *hash)
{
    const OSSL_ALGORITHM *stock = stock_algorithm(OSSL_OP_DIGEST, hash->name);
    if (stock == NULL) {
        return false;
    }
    hash->create = OSSL_FUNC_digest_newctx(stock_entry(stock, OSSL_FUNC_DIGEST_NEWCTX));
    hash->init = OSSL_FUNC_digest_init(stock_entry(stock, OSSL_FUNC_DIGEST_INIT));
    hash->update = OSSL_FUNC_digest_update(stock_entry(stock, OSSL_FUNC_DIGEST_UPDATE));
    hash->final = OSSL_FUNC_digest_final(stock_entry(stock, OSSL_FUNC_DIGEST_FINAL));
    hash->destroy = OSSL_FUNC_digest_freectx(stock_entry(stock, OSSL_FUNC_DIGEST_FREECTX));

    void *state = hash->create(stock_context);
    bool ok =
        state != NULL && digest(hash, state, (struct bytes){"", 0}, NULL, 0, hash->of_nothing);
    hash->destroy(state);
    return ok;
}

bool hashes_find(void)
{
    return find(&hashes[0]) && find(&hashes[1]);
}

const struct hash *hash_named(const OSSL_PARAM *name)
{
    if (name->data_type != OSSL_PARAM_UTF8_STRING || name->data == NULL) {
        return NULL;
    }
    for (size_t i = 0; i < HASH_COUNT; i++) {
        if (name->data_size == strlen(hashes[i].name) &&
            memcmp(name->data, hashes[i].name, name->data_size) == 0) {
            return &hashes[i];
        }
    }
    return NULL;
}

static void add_to_each(uint8_t block[HASH_LARGEST_BLOCK], uint8_t pad)
{
    for (size_t i = 0; i < HASH_LARGEST_BLOCK; i++) {
        block[i] ^= pad;
    }
}

bool hmac(const struct hash *hash, struct bytes key, const struct bytes *parts, size_t count,
          uint8_t *out)
{
    void *state = hash->create(stock_context);
    if (state == NULL) {
        return false;
    }
    uint8_t block[HASH_LARGEST_BLOCK] = {0};
    uint8_t inner[HASH_MOST_BYTES];
    struct bytes padded_key = {block, hash->block_size};
    memcpy(block, key.data, key.size);

    add_to_each(block, INNER_PAD);
    bool ok = digest(hash, state, padded_key, parts, count, inner);
    add_to_each(block, INNER_PAD ^ OUTER_PAD);
    ok = ok && digest(hash, state, padded_key, &(struct bytes){inner, hash->size}, 1, out);

    explicit_bzero(block, sizeof block);
    explicit_bzero(inner, sizeof inner);
    hash->destroy(state); /* which wipes it */
    return ok;
}
