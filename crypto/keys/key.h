/* What private keys of all types have in common. It starts each type's own struct. */
#ifndef KEYS_KEY_H
#define KEYS_KEY_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

enum {
    KEY_ID_BYTES = 32,
    FILE_DIGEST_BYTES = 32,
    KEY_ERROR_BYTES = 256,
};

struct algorithm;

/* It lies in secret_alloc() memory, and never changes once it is shared. */
struct key {
    atomic_uint references;
    const struct algorithm *algorithm;
    const char *path;
    uint8_t file_digest[FILE_DIGEST_BYTES]; /* if keys_read() loaded it */
    unsigned bits;
    uint8_t *public_key; /* DER SubjectPublicKeyInfo, from OPENSSL_malloc() */
    size_t public_key_size;
    uint8_t id[KEY_ID_BYTES]; /* its SHA-256 */
    uint8_t family_id[KEY_ID_BYTES];
    uint8_t fingerprint[32]; /* secret. Equal for keys of one id that behave the same */
    unsigned strictness;     /* of copies of a key, the one with the most is served */
    uint64_t baseline_cost;  /* nanoseconds for an operation in OpenSSL, under measure_baseline */
    void *attachment;        /* more of secret_alloc()'s memory, or NULL */
};

/* The settings that algorithms go by. */
struct key_settings {
    const char *kernel;
    const char *tree;
    bool allow_small_keys;
    bool allow_small_exponent_pkcs1;
    bool cooperative;
    bool measure_baseline;
};

/* Any thread may call these. The last release wipes the key. It accepts NULL. */
struct key *key_retain(struct key *key);
void key_release(struct key *key);

/* Starts as all zeros. */
struct key_list {
    struct key **keys;
    size_t count;
    size_t capacity;
};

/* Retains the key. False: no memory. */
[[nodiscard]] bool key_list_add(struct key_list *list, struct key *key);

/* Releases the keys, and leaves an empty list. */
void key_list_clear(struct key_list *list);

#endif
