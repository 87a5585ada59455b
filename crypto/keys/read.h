/* Reads private keys from files and folders, as people have them. Never prompts. */
#ifndef KEYS_READ_H
#define KEYS_READ_H

#include "keys/decode.h"

enum key_verdict {
    KEY_SKIPPED,     /* in a folder, and no private key of the types: a certificate, a README */
    KEY_UNSUPPORTED, /* skipped too, but a private key: P-521, DSA, a PuTTY file */
    KEY_REFUSED, /* is or may be a key, and cannot be used. A reload keeps what it held before */
};

/* Checks a private key. Returns NULL, and the cause in error, if it cannot be used. */
typedef struct key *key_loader(const EVP_PKEY *source, const char *path,
                               const struct key_settings *settings, char error[KEY_ERROR_BYTES]);

struct key_reader {
    const struct key_types *types;
    key_loader *load;
    struct key_settings settings;
    const char *passphrase_file; /* its first line opens encrypted keys. May be NULL */
    bool
        skip_other_files; /* a certificate or a key of another type, even if it is named directly */
    /*
     * Called for each file that is skipped or refused. The path is spelled as key.path would be,
     * and may hold any byte. It is a folder's if the whole folder could not be read. May be NULL.
     */
    void (*report)(void *context, enum key_verdict verdict, const char *path, const char *cause);
    key_recaller *recall; /* a file that it knows adds nothing to the list. May be NULL */
    void *context;
};

/*
 * Appends the keys of a file, or of a folder and the folders in it, following symlinks, in
 * order of name, and each folder once. Names that start with a dot are passed over in silence. A
 * file that is named directly is refused, not skipped, if it holds no key. Returns the number
 * of refusals.
 */
size_t keys_read(const struct key_reader *reader, const char *path, struct key_list *list);

#endif
