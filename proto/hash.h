/* The hashes of the protocol: the one list of them, for the daemon and for its clients. */
#ifndef PROTO_HASH_H
#define PROTO_HASH_H

#include <stddef.h>

#include "proto/batchrsa.pb-c.h"

/* clang-format off */
/* Id, name, OpenSSL's NID and name, and size. MD5-SHA1, which only old TLS signs, is apart. */
#define GENERAL_HASHES(ROW)                                                                        \
    ROW(SHA1, "sha1", NID_sha1, "SHA1", 20)                                                        \
    ROW(SHA224, "sha224", NID_sha224, "SHA2-224", 28)                                              \
    ROW(SHA256, "sha256", NID_sha256, "SHA2-256", 32)                                              \
    ROW(SHA384, "sha384", NID_sha384, "SHA2-384", 48)                                              \
    ROW(SHA512, "sha512", NID_sha512, "SHA2-512", 64)                                              \
    ROW(SHA512_224, "sha512-224", NID_sha512_224, "SHA2-512/224", 28)                              \
    ROW(SHA512_256, "sha512-256", NID_sha512_256, "SHA2-512/256", 32)                              \
    ROW(SHA3_224, "sha3-224", NID_sha3_224, "SHA3-224", 28)                                        \
    ROW(SHA3_256, "sha3-256", NID_sha3_256, "SHA3-256", 32)                                        \
    ROW(SHA3_384, "sha3-384", NID_sha3_384, "SHA3-384", 48)                                        \
    ROW(SHA3_512, "sha3-512", NID_sha3_512, "SHA3-512", 64)
/* clang-format on */

#define HASH_HELP                                                                                  \
    "  --hash NAME          sha1, sha224, sha256 (default), sha384, sha512, sha512-224,\n"         \
    "                       sha512-256, sha3-224, sha3-256, sha3-384 or sha3-512\n"

struct hash {
    Batchrsa__Hash id; /* also its number in batchrsa.h */
    int nid;           /* OpenSSL's */
    const char *name;  /* as options spell it */
    const char *openssl_name;
    size_t size; /* of a digest */
};

enum {
    HASH_COUNT = 12,
    HASH_MAX_BYTES = 64,
};

/* In the order of their ids, from 1. */
extern const struct hash hashes[HASH_COUNT];
#define HASH(NAME) (&hashes[BATCHRSA__HASH__HASH_##NAME - 1])

/* Each returns NULL if there is none such. */
[[nodiscard]] const struct hash *hash_by_id(unsigned id);
[[nodiscard]] const struct hash *hash_by_nid(int nid);
[[nodiscard]] const struct hash *hash_by_name(const char *name); /* either name, in either case */

#endif
