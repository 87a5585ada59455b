/*
 * The tokens' objects: a private and a public key for each key that the caller may use, and their
 * certificates. A handle names the same thing until C_Finalize(), whatever the daemon does.
 */
#ifndef PKCS11_OBJECTS_H
#define PKCS11_OBJECTS_H

#include "pkcs11/state.h"

struct bytes {
    unsigned char *data;
    size_t size;
};

/* The attributes that are strings of bytes. An object has those that are not empty. */
enum part {
    PART_MODULUS,
    PART_EXPONENT,
    PART_CURVE,
    PART_POINT,
    PART_PUBLIC_KEY,
    PART_CERTIFICATE,
    PART_SUBJECT,
    PART_ISSUER,
    PART_SERIAL,
    PARTS,
};

struct object {
    CK_SLOT_ID slot; /* an issuer's certificate may have an object in each */
    CK_OBJECT_CLASS class;
    uint8_t identity[BATCHRSA_KEY_ID_SIZE]; /* the key's id, or the certificate's SHA-256 */
    CK_OBJECT_HANDLE handle;
    uint64_t seen; /* the last listing that had it */

    struct batchrsa_key_id id;
    char *label;
    struct bytes parts[PARTS];
    bool is_issuer;

    CK_KEY_TYPE key_type;
    CK_ULONG bits;
    size_t output_size; /* of a signature */
    bool signs;
    bool decrypts;
    bool pss_only;
    enum batchrsa_hash pss_hash; /* the only one allowed, or BATCHRSA_HASH_UNSET */
};

/* Requests the daemon's keys, unless that was done within a second. Call it without the lock. */
void objects_refresh(void);

/*
 * The main token is present once the daemon has answered, and the other once it has had a key.
 * Until then this calls objects_refresh(), so call it without the lock.
 */
[[nodiscard]] bool objects_is_token_present(CK_SLOT_ID slot);

/* The others need the lock. */

/* NULL if there is none, or it has gone. */
const struct object *object_at(CK_OBJECT_HANDLE handle);

/* Handles run from 1 to this. */
size_t objects_count(void);

void objects_clear(void);

#endif
