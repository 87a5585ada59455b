/* OAEP: 00 masked(seed) masked(hash(label) 00 ... 00 01 message). Every byte is secret. */
#include "common/ct.h"
#include "rsa/padding/padding.h"

static_assert((int)KEY_MAX_BYTES <= (int)MGF1_MAX_SEED_BYTES, "most of a block is a seed");

size_t oaep_decode(const struct padding *padding, const struct rsa_key *key, uint8_t *block,
                   uint64_t *valid)
{
    size_t digest_size = padding->hash->size;
    uint8_t *seed = block + 1;
    uint8_t *data = seed + digest_size;
    size_t data_size = key->bytes - 1 - digest_size;
    uint8_t label_digest[HASH_MAX_BYTES];
    if (!hash_mgf1_xor(padding->mgf1_hash, data, data_size, seed, digest_size) ||
        !hash_mgf1_xor(padding->mgf1_hash, seed, digest_size, data, data_size) ||
        !hash_bytes(padding->hash, padding->label, padding->label_size, label_digest)) {
        *valid = 0;
        return 0;
    }

    uint64_t wrong = block[0];
    for (size_t i = 0; i < digest_size; i++) {
        wrong |= data[i] ^ label_digest[i];
    }

    /* The marker is the first byte that is not zero. */
    ct_mask marked = 0;
    uint64_t marker = 0;
    size_t size = 0;
    for (size_t i = digest_size; i < data_size; i++) {
        size += marked & 1;
        marker |= data[i] & ~marked;
        marked |= ~ct_is_zero(data[i]);
    }
    *valid = ct_is_zero(wrong | (marker ^ 1));
    return size & *valid;
}
