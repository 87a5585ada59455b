/* Finds the private keys in one file: PEM, DER or PKCS #12, encrypted or not. */
#ifndef KEYS_DECODE_H
#define KEYS_DECODE_H

#include <stddef.h>

#include <openssl/types.h>

#include "keys/key.h"

enum {
    KEY_FILE_MAX_KEYS = 64,
};

enum key_file_kind {
    KEY_FILE_PRIVATE, /* one or more private keys of the types, and maybe other things */
    KEY_FILE_OTHER, /* something else for certain, such as a certificate or a key of another type */
    KEY_FILE_UNKNOWN,  /* nothing that could be recognised */
    KEY_FILE_BAD,      /* unreadable, damaged or locked */
    KEY_FILE_RECALLED, /* not decoded, as its reader knows it already */
};

struct key_file {
    enum key_file_kind kind;
    char cause[KEY_ERROR_BYTES];       /* unless the kind is KEY_FILE_PRIVATE */
    uint8_t digest[FILE_DIGEST_BYTES]; /* of the bytes that were decoded */
    size_t count;                      /* 0, unless it is */
    /* It has a private key of another type or format, maybe beside others. `cause` names that. */
    bool has_unsupported_key;
    bool has_locked_key; /* an encrypted key that the passphrase, if any, does not decrypt */
    EVP_PKEY *keys[KEY_FILE_MAX_KEYS];
    /* For a key that needed the passphrase, a file that holds it as it came. Else NULL. */
    BIO *encrypted[KEY_FILE_MAX_KEYS];
};

/* The types of key that are wanted. */
struct key_types {
    const char *phrase;                 /* for "not ... key" */
    bool (*has)(const char *type_name); /* OpenSSL's, or a PEM label's first word */
};

/* Costs more to make than to use, so one serves many files. */
struct key_decoder;

/* passphrase_file may be NULL, and is read only if a key needs it. NULL: no memory. */
[[nodiscard]] struct key_decoder *key_decoder_new(const struct key_types *types,
                                                  const char *passphrase_file);
void key_decoder_free(struct key_decoder *decoder);

/* True: the caller has the keys of just these bytes from an earlier reading. */
typedef bool key_recaller(void *context, const char *path, const uint8_t *digest);
void key_decoder_recall_with(struct key_decoder *decoder, key_recaller *recall, void *context);

/* Never prompts, and never waits on a pipe. The caller clears the result. */
void key_file_decode(struct key_decoder *decoder, const char *path, struct key_file *file);
void key_file_clear(struct key_file *file);

/* Reads the first line, with no end mark. Returns NULL, or the cause of a failure. */
[[nodiscard]] const char *key_passphrase_read(const char *path, char *buffer, int room,
                                              int *length);

#endif
