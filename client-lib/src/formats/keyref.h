/*
 * Key references: files that stand where a private key would, and hold no secret. This header is
 * not installed; its functions are in the static archive only. The file is PEM around
 *
 *   KeyReference ::= SEQUENCE {
 *       magic      UTF8String ("batchrsa"),
 *       version    INTEGER,                -- 1: rsaEncryption. 2: RSASSA-PSS. 3: the others
 *       publicKey  SubjectPublicKeyInfo,
 *       socket     OCTET STRING,           -- a path; empty for the default
 *       ... }
 *
 * Readers ignore further fields. The version rises only when they must not.
 */
#ifndef CLIENT_LIB_KEYREF_H
#define CLIENT_LIB_KEYREF_H

#include <stddef.h>
#include <stdint.h>

#include <openssl/ossl_typ.h>

#include "batchrsa.h"
#include "proto/hash.h"

#define KEYREF_MAGIC "batchrsa"
#define KEYREF_PEM_LABEL "BATCHRSA KEY REFERENCE"

enum {
    KEYREF_MAX_NUMBER_BYTES = BATCHRSA_MAX_OUTPUT,
    KEYREF_MAX_POINT_BYTES = 97,
    KEYREF_SOCKET_BYTES = 108,
    KEYREF_ERROR_BYTES = 512,
};

/* An RSA-PSS key's restrictions. All zero for any other key. */
struct keyref_pss {
    bool only;               /* it makes PSS signatures and nothing else */
    enum batchrsa_hash hash; /* unset: any hashes and any salt */
    enum batchrsa_hash mgf1_hash;
    int min_salt_length;
};

struct keyref;

/* One row for each type of public key. keyref.c lists them. */
struct key_type {
    enum batchrsa_key_type id;
    const char *name; /* OpenSSL's */
    int nid;          /* of the algorithm in its SubjectPublicKeyInfo */
    int curve;        /* its NID, or 0 */
    int version;      /* of its references */

    /* How it signs when nothing else is asked for. */
    enum batchrsa_operation signature;
    enum batchrsa_hash hash; /* unset: it takes the whole message */

    /* From and to the fields of a SubjectPublicKeyInfo. The id is the hash of one form of them. */
    bool (*read)(struct keyref *ref, const ASN1_TYPE *parameter, const ASN1_BIT_STRING *key);
    bool (*write)(const struct keyref *ref, bool for_id, X509_PUBKEY *info);
};

extern const struct key_type key_type_rsa;
extern const struct key_type key_type_pss;
extern const struct key_type key_type_p256;
extern const struct key_type key_type_p384;
extern const struct key_type key_type_ed25519;

bool keyref_knows_type(unsigned id);

/* Plain data: copy it freely. Numbers are big-endian, without leading zeros. */
struct keyref {
    const struct key_type *type;
    struct batchrsa_key_id id; /* of an RSA-PSS key, that of its rsaEncryption form */
    struct keyref_pss pss;
    unsigned bits;
    size_t modulus_size;
    size_t exponent_size;
    uint8_t modulus[KEYREF_MAX_NUMBER_BYTES];
    uint8_t exponent[KEYREF_MAX_NUMBER_BYTES];
    size_t point_size;
    uint8_t point[KEYREF_MAX_POINT_BYTES]; /* as in struct batchrsa_key */
    char socket[KEYREF_SOCKET_BYTES];      /* the record; empty if there is none */
};

/* These fill in all but the socket. They take the types above, and RSA up to 8192 bits. */
[[nodiscard]] bool keyref_from_pkey(struct keyref *ref, const EVP_PKEY *key);
[[nodiscard]] bool keyref_from_public_der(struct keyref *ref, const uint8_t *der, size_t size);

/* The SubjectPublicKeyInfo, with for_id in the form that the id hashes. NULL: out of memory. */
[[nodiscard]] X509_PUBKEY *keyref_make_key_info(const struct keyref *ref, bool for_id);

/*
 * Records the socket: path, else $BATCHRSA_SOCKET, else the default, made absolute. False if it is
 * then too long for a Unix socket.
 */
[[nodiscard]] bool keyref_set_socket(struct keyref *ref, const char *path);

/* Where to connect: override, $BATCHRSA_SOCKET, the record or the default. Both may be NULL. */
const char *keyref_socket(const struct keyref *ref, const char *override);

/* An ordinary public key, from the default library context. NULL if memory is short. */
[[nodiscard]] EVP_PKEY *keyref_public_key(const struct keyref *ref);

/* The same from the provider of maker, which it frees. It calls no decoder. */
[[nodiscard]] EVP_PKEY *keyref_public_key_in(const struct keyref *ref, EVP_PKEY_CTX *maker);

/*
 * A signature that the key may make: with SHA-256, or PSS within its restrictions. Sets the
 * request's operation, hashes and salt length, and returns a context for EVP_DigestVerify() that
 * the caller frees. NULL if memory is short.
 */
[[nodiscard]] EVP_MD_CTX *keyref_plan_signature(const struct keyref *ref,
                                                struct batchrsa_request *request);

/* Sets the request's input: the message itself for Ed25519, or else its hash, made in `digest`. */
[[nodiscard]] bool keyref_set_message(struct batchrsa_request *request, const uint8_t *message,
                                      size_t size, uint8_t digest[HASH_MAX_BYTES]);

[[nodiscard]] bool keyref_write_pem(const struct keyref *ref, BIO *out);

enum keyref_result {
    KEYREF_OK,
    KEYREF_NOT_A_REFERENCE,
    KEYREF_DAMAGED,
    KEYREF_TOO_NEW,
};

/* Calls no OpenSSL decoder and leaves the error queue alone, so a provider's decoder may use it. */
[[nodiscard]] enum keyref_result keyref_parse_der(struct keyref *ref, const uint8_t *der,
                                                  size_t size);

/*
 * Reads a PUBLIC argument: a certificate, public key or key reference, in PEM or DER; of several in
 * one file, the first. On failure, error names the file and the cause.
 */
[[nodiscard]] bool keyref_read_public(struct keyref *ref, const char *path,
                                      char error[KEYREF_ERROR_BYTES]);

#endif
