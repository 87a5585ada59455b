/* The signature paddings. Anyone can compute a block from its signature, so nothing is secret. */
#include <stdlib.h>
#include <string.h>

#include <openssl/objects.h>
#include <openssl/rand.h>

#include "rsa/padding/padding.h"

enum {
    RANDOM_STORE_BYTES = 4096,
    PSS_PREFIX_BYTES = 8,
    DIGEST_INFO_OVERHEAD = 10, /* besides the hash's OID and the digest */
};

struct padding_context {
    size_t unused; /* at the start of the store */
    uint8_t store[RANDOM_STORE_BYTES];
};

struct padding_context *padding_context_new(void)
{
    return calloc(1, sizeof(struct padding_context));
}

void padding_context_free(struct padding_context *context)
{
    free(context);
}

static const uint8_t *take_random(struct padding_context *context, size_t size)
{
    if (context->unused < size) {
        context->unused = 0;
        if (RAND_bytes(context->store, sizeof context->store) != 1) {
            return NULL;
        }
        context->unused = sizeof context->store;
    }
    context->unused -= size;
    return context->store + context->unused;
}

/* PSS fills one bit less than the modulus has. */
static size_t pss_bytes(const struct rsa_key *key)
{
    return (key->base.bits - 1 + 7) / 8;
}

/* Negative if there is no room even for an empty salt. */
static int pss_max_salt(const struct padding *padding, const struct rsa_key *key)
{
    return (int)pss_bytes(key) - (int)padding->hash->size - 2;
}

int pss_salt_length(const struct padding *padding, const struct rsa_key *key)
{
    if (padding->salt_length == PADDING_SALT_DIGEST) {
        return (int)padding->hash->size;
    }
    return padding->salt_length == PADDING_SALT_MAX ? pss_max_salt(padding, key)
                                                    : padding->salt_length;
}

/* TLS before 1.2 signs its pair of digests bare. */
static size_t digest_info_size(const struct hash *hash)
{
    return hash == HASH(MD5_SHA1) ? 0 : DIGEST_INFO_OVERHEAD + OBJ_length(OBJ_nid2obj(hash->nid));
}

/* The DER of SEQUENCE { SEQUENCE { OID, NULL }, OCTET STRING }, up to the digest. */
static void write_digest_info(const struct hash *hash, uint8_t *info)
{
    const ASN1_OBJECT *name = OBJ_nid2obj(hash->nid);
    uint8_t name_size = (uint8_t)OBJ_length(name);
    uint8_t size = (uint8_t)hash->size;
    const uint8_t before[] = {0x30, 8 + name_size + size, 0x30, 4 + name_size, 6, name_size};
    const uint8_t after[] = {5, 0, 4, size};
    memcpy(mempcpy(mempcpy(info, before, sizeof before), OBJ_get0_data(name), name_size), after,
           sizeof after);
}

bool signature_fits(const struct padding *padding, const struct rsa_key *key)
{
    if (padding->scheme == PADDING_SIGN_PSS) {
        int length = pss_salt_length(padding, key);
        return length >= 0 && length <= pss_max_salt(padding, key);
    }
    size_t payload = digest_info_size(padding->hash) + padding->hash->size;
    return payload + PKCS1_OVERHEAD <= key->bytes;
}

/* 00 01 ff ... ff 00 DigestInfo */
static void encode_pkcs1(const struct hash *hash, const struct rsa_key *key, const uint8_t *digest,
                         uint8_t *block)
{
    size_t digest_start = key->bytes - hash->size;
    size_t info_start = digest_start - digest_info_size(hash);
    block[0] = 0;
    block[1] = 1;
    memset(block + 2, 0xff, info_start - 3);
    block[info_start - 1] = 0;
    if (info_start < digest_start) {
        write_digest_info(hash, block + info_start);
    }
    memcpy(block + digest_start, digest, hash->size);
}

/* masked(00 ... 00 01 salt) seal bc, where seal is the hash of eight zeros, digest and salt. */
bool padding_encode_pss(const struct padding *padding, const struct rsa_key *key,
                        const uint8_t *digest, const uint8_t *salt, uint8_t *block)
{
    size_t digest_size = padding->hash->size;
    size_t salt_size = (size_t)pss_salt_length(padding, key);
    uint8_t *masked = block + key->bytes - pss_bytes(key);
    uint8_t *seal = block + key->bytes - 1 - digest_size;
    uint8_t *salt_place = seal - salt_size;

    uint8_t sealed[PSS_PREFIX_BYTES + KEY_MAX_BYTES];
    memset(sealed, 0, PSS_PREFIX_BYTES);
    memcpy(sealed + PSS_PREFIX_BYTES, digest, digest_size);
    memcpy(sealed + PSS_PREFIX_BYTES + digest_size, salt, salt_size);
    if (!hash_bytes(padding->hash, sealed, PSS_PREFIX_BYTES + digest_size + salt_size, seal)) {
        return false;
    }

    memset(block, 0, (size_t)(salt_place - block));
    salt_place[-1] = 1;
    memcpy(salt_place, salt, salt_size);
    if (!hash_mgf1_xor(padding->mgf1_hash, seal, digest_size, masked, (size_t)(seal - masked))) {
        return false;
    }
    masked[0] &= 0xff >> (8 * pss_bytes(key) - (key->base.bits - 1));
    block[key->bytes - 1] = 0xbc;
    return true;
}

bool padding_encode(struct padding_context *context, const struct padding *padding,
                    const struct rsa_key *key, const uint8_t *digest, uint8_t *block)
{
    if (padding->scheme == PADDING_SIGN_PKCS1) {
        encode_pkcs1(padding->hash, key, digest, block);
        return true;
    }
    const uint8_t *salt = take_random(context, (size_t)pss_salt_length(padding, key));
    return salt != NULL && padding_encode_pss(padding, key, digest, salt, block);
}
