/*
 * PKCS #1 v1.5 decryption: 00 02 filler 00 message, with no zero in the filler.
 *
 * Bad padding is rejected implicitly, as in draft-irtf-cfrg-rsa-guidance: it gives a message that
 * is derived from the ciphertext and the key. That message is computed every time and chosen under
 * a mask. Every byte of the block is secret, and so is whether the padding was good.
 */
#include <string.h>

#include "common/ct.h"
#include "rsa/padding/padding.h"

enum {
    LENGTH_CANDIDATES = 128,
    MAX_LABEL_BYTES = 16,
};

/* The pseudo-random function of one ciphertext. */
static void derive(const struct rsa_key *key, const uint8_t *ciphertext, struct hmac *function)
{
    uint8_t derived_key[HMAC_BYTES];
    hmac_init(function, key->rejection_key);
    hmac_compute(function, ciphertext, key->bytes, derived_key);
    hmac_init(function, derived_key);
    explicit_bzero(derived_key, sizeof derived_key);
}

static void put_16(uint8_t *bytes, size_t value)
{
    bytes[0] = (uint8_t)(value >> 8);
    bytes[1] = (uint8_t)value;
}

/*
 * The function's `size` bytes for a label, of which only those from `start` on are needed. The
 * output has room for a whole number of HMAC tags.
 */
static void expand(const struct hmac *function, const void *label, size_t label_size, size_t start,
                   size_t size, uint8_t *output)
{
    uint8_t suffix[MAX_LABEL_BYTES + 2];
    memcpy(suffix, label, label_size);
    put_16(suffix + label_size, 8 * size);
    hmac_count(function, suffix, label_size + 2, start / HMAC_BYTES,
               (size + HMAC_BYTES - 1) / HMAC_BYTES, output);
}

/* The last candidate that a real message could have as its length. */
static size_t synthetic_length(const struct hmac *function, size_t block_size)
{
    uint8_t candidates[2 * LENGTH_CANDIDATES];
    expand(function, "length", strlen("length"), 0, sizeof candidates, candidates);
    size_t limit = block_size - PKCS1_OVERHEAD + 1;
    size_t bits = SIZE_MAX >> __builtin_clzl(limit);
    size_t length = 0;
    for (size_t i = 0; i < sizeof candidates; i += 2) {
        size_t candidate = ((size_t)candidates[i] << 8 | candidates[i + 1]) & bits;
        length = ct_select(ct_less(candidate, limit), candidate, length);
    }
    explicit_bzero(candidates, sizeof candidates);
    return length;
}

/* The length means nothing unless the padding is good. */
static ct_mask parse(const uint8_t *block, size_t block_size, size_t *length)
{
    ct_mask separated = 0;
    size_t after = 0;
    for (size_t i = 2; i < block_size; i++) {
        after += separated & 1;
        separated |= ct_is_zero(block[i]);
    }
    *length = after;
    ct_mask right_type = ct_is_zero(block[0] | (block[1] ^ 2));
    return right_type & separated & ct_less(after, block_size - PKCS1_OVERHEAD + 1);
}

/* The size is a whole number of words. */
static void replace_unless(ct_mask keep, uint8_t *target, const uint8_t *substitute, size_t size)
{
    for (size_t i = 0; i < size; i += sizeof(uint64_t)) {
        uint64_t own;
        uint64_t other;
        memcpy(&own, target + i, sizeof own);
        memcpy(&other, substitute + i, sizeof other);
        own = ct_select(keep, own, other);
        memcpy(target + i, &own, sizeof own);
    }
}

/* Gives the length of the real or synthetic message, and settles the block's last `wanted` bytes.
 */
static size_t reject_implicitly(const struct hmac *function, uint8_t *block, size_t block_size,
                                size_t wanted)
{
    size_t start = block_size - wanted;
    size_t length = 0;
    ct_mask good = parse(block, block_size, &length);
    uint8_t synthetic[KEY_MAX_BYTES];
    expand(function, "message", strlen("message"), start, block_size, synthetic);
    replace_unless(good, block + start, synthetic + start, wanted);
    explicit_bzero(synthetic, sizeof synthetic);
    return ct_select(good, length, synthetic_length(function, block_size));
}

size_t pkcs1_decode(const struct rsa_key *key, const uint8_t *ciphertext, uint8_t *block)
{
    struct hmac function;
    derive(key, ciphertext, &function);
    size_t whole_words = key->bytes - key->bytes % sizeof(uint64_t); /* more than any message */
    size_t length = reject_implicitly(&function, block, key->bytes, whole_words);
    explicit_bzero(&function, sizeof function);
    return length;
}

/*
 * Depends on the versions, because a substitute that stayed the same when a caller asked again with
 * other versions would show itself to be one.
 */
static void substitute_premaster(const struct hmac *function, const struct padding *padding,
                                 uint8_t substitute[2 * HMAC_BYTES])
{
    uint8_t label[] = {'p', 'r', 'e', 'm', 'a', 's', 't', 'e', 'r', 0, 0, 0, 0};
    put_16(label + sizeof label - 4, padding->client_version);
    put_16(label + sizeof label - 2, padding->alternate_version);
    expand(function, label, sizeof label, 0, PADDING_PREMASTER_BYTES, substitute);
    put_16(substitute, padding->client_version);
}

/*
 * Looks only at what pkcs1_decode() would give, never at whether the padding was good. So the two
 * operations together tell a caller no more than that one does alone.
 */
size_t premaster_decode(const struct padding *padding, const struct rsa_key *key,
                        const uint8_t *ciphertext, uint8_t *block)
{
    struct hmac function;
    derive(key, ciphertext, &function);
    size_t length = reject_implicitly(&function, block, key->bytes, PADDING_PREMASTER_BYTES);

    uint8_t *premaster = block + key->bytes - PADDING_PREMASTER_BYTES;
    uint64_t version = (uint64_t)premaster[0] << 8 | premaster[1];
    ct_mask right_version = ct_equal(version, padding->client_version);
    if (padding->alternate_version != 0) {
        right_version |= ct_equal(version, padding->alternate_version);
    }
    uint8_t substitute[2 * HMAC_BYTES];
    substitute_premaster(&function, padding, substitute);
    replace_unless(right_version & ct_equal(length, PADDING_PREMASTER_BYTES), premaster, substitute,
                   PADDING_PREMASTER_BYTES);
    explicit_bzero(substitute, sizeof substitute);
    explicit_bzero(&function, sizeof function);
    return PADDING_PREMASTER_BYTES;
}
