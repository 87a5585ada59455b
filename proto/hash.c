#include "proto/hash.h"

#include <strings.h>

#include <openssl/obj_mac.h>

/* BoringSSL lacks these hashes. No object has a negative NID. */
#ifndef NID_sha3_224
#define NID_sha512_224 (-1)
#define NID_sha3_224 (-2)
#define NID_sha3_256 (-3)
#define NID_sha3_384 (-4)
#define NID_sha3_512 (-5)
#endif

#define ROW(id, name, nid, openssl_name, size)                                                     \
    [BATCHRSA__HASH__HASH_##id - 1] = {BATCHRSA__HASH__HASH_##id, nid, name, openssl_name, size},

const struct hash hashes[HASH_COUNT] = {
    GENERAL_HASHES(ROW) ROW(MD5_SHA1, "md5-sha1", NID_md5_sha1, "MD5-SHA1", 36)};

const struct hash *hash_by_id(unsigned id)
{
    return id >= 1 && id <= HASH_COUNT ? &hashes[id - 1] : NULL;
}

const struct hash *hash_by_nid(int nid)
{
    for (size_t i = 0; i < HASH_COUNT; i++) {
        if (hashes[i].nid == nid) {
            return &hashes[i];
        }
    }
    return NULL;
}

const struct hash *hash_by_name(const char *name)
{
    for (size_t i = 0; i < HASH_COUNT; i++) {
        if (strcasecmp(hashes[i].name, name) == 0 ||
            strcasecmp(hashes[i].openssl_name, name) == 0) {
            return &hashes[i];
        }
    }
    return NULL;
}
