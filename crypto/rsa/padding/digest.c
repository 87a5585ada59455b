/*
 * OpenSSL's older hash calls run the same assembly as its EVP calls. Those allocate at every start
 * in OpenSSL 3.0, which makes a hash of one block cost about 310 ns instead of 120 (Emerald
 * Rapids), and a padding starts up to forty. So EVP serves only the hashes that have no older call.
 * This is for speed alone: constant time needs nothing here, since every length is public.
 */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "rsa/padding/digest.h"

#include <string.h>
#include <sys/param.h>

#include <openssl/evp.h>

enum {
    COUNTER_BYTES = 4,
};

bool hash_bytes(const struct hash *hash, const uint8_t *data, size_t size, uint8_t *digest)
{
    union {
        SHA_CTX sha1;
        SHA256_CTX sha256;
        SHA512_CTX sha512;
    } state;
    if (hash == HASH(SHA1)) {
        SHA1_Init(&state.sha1);
        SHA1_Update(&state.sha1, data, size);
        SHA1_Final(digest, &state.sha1);
    } else if (hash == HASH(SHA224) || hash == HASH(SHA256)) {
        (hash == HASH(SHA224) ? SHA224_Init : SHA256_Init)(&state.sha256);
        SHA256_Update(&state.sha256, data, size);
        SHA256_Final(digest, &state.sha256);
    } else if (hash == HASH(SHA384) || hash == HASH(SHA512)) {
        (hash == HASH(SHA384) ? SHA384_Init : SHA512_Init)(&state.sha512);
        SHA512_Update(&state.sha512, data, size);
        SHA512_Final(digest, &state.sha512);
    } else {
        return EVP_Q_digest(NULL, OBJ_nid2sn(hash->nid), NULL, data, size, digest, NULL) == 1;
    }
    explicit_bzero(&state, sizeof state);
    return true;
}

static void xor_into(uint8_t *target, const uint8_t *source, size_t size)
{
    size_t done = 0;
    for (; done + sizeof(uint64_t) <= size; done += sizeof(uint64_t)) {
        uint64_t words[2];
        memcpy(&words[0], target + done, sizeof(uint64_t));
        memcpy(&words[1], source + done, sizeof(uint64_t));
        words[0] ^= words[1];
        memcpy(target + done, &words[0], sizeof(uint64_t));
    }
    for (; done < size; done++) {
        target[done] ^= source[done];
    }
}

bool hash_mgf1_xor(const struct hash *hash, const uint8_t *seed, size_t seed_size, uint8_t *target,
                   size_t size)
{
    size_t message_size = seed_size + COUNTER_BYTES;
    uint8_t message[MGF1_MAX_SEED_BYTES + COUNTER_BYTES];
    uint8_t mask[HASH_MAX_BYTES] = {0};
    memcpy(message, seed, seed_size);
    memset(message + seed_size, 0, COUNTER_BYTES);
    size_t step = hash->size;
    bool hashed = true;
    for (size_t done = 0; hashed && done < size; done += step) {
        hashed = hash_bytes(hash, message, message_size, mask);
        xor_into(target + done, mask, MIN(size - done, step));
        message[message_size - 1]++; /* no key needs more than 52 rounds */
    }
    explicit_bzero(message, message_size);
    explicit_bzero(mask, sizeof mask);
    return hashed;
}

static void start_with_pad(SHA256_CTX *state, const uint8_t key[HMAC_BYTES], uint8_t filler)
{
    uint8_t pad[SHA256_CBLOCK];
    memset(pad, filler, sizeof pad);
    xor_into(pad, key, HMAC_BYTES);
    SHA256_Init(state);
    SHA256_Update(state, pad, sizeof pad);
    explicit_bzero(pad, sizeof pad);
}

void hmac_init(struct hmac *hmac, const uint8_t key[HMAC_BYTES])
{
    start_with_pad(&hmac->inner, key, 0x36);
    start_with_pad(&hmac->outer, key, 0x5c);
}

void hmac_compute(const struct hmac *hmac, const uint8_t *data, size_t size,
                  uint8_t tag[HMAC_BYTES])
{
    SHA256_CTX state = hmac->inner;
    SHA256_Update(&state, data, size);
    SHA256_Final(tag, &state);
    state = hmac->outer;
    SHA256_Update(&state, tag, HMAC_BYTES);
    SHA256_Final(tag, &state);
    explicit_bzero(&state, sizeof state);
}

void hmac_count(const struct hmac *hmac, const uint8_t *suffix, size_t suffix_size, size_t first,
                size_t end, uint8_t *tags)
{
    uint8_t message[SHA256_CBLOCK] = {0};
    memcpy(message + 2, suffix, suffix_size);
    for (size_t number = first; number < end; number++) {
        message[1] = (uint8_t)number;
        hmac_compute(hmac, message, 2 + suffix_size, tags + number * HMAC_BYTES);
    }
}
