/*
 * The keystore: the only code that writes or deletes key files and key references.
 *
 * Lock. An open keystore holds an exclusive flock() on the key directory.
 *
 * Deletion rule. A key is deleted only if the operator named it or the certbot hook imported it,
 * and only if no reference names it, or another file keeps it in service.
 *
 * Crash safety. Each file appears or disappears in one atomic step, and no key file is ever moved
 * out of the daemon's view. A key is loaded before its reference is written, and its reference is
 * deleted before it is.
 *
 * Every function that fails has reported the error on standard error.
 */
#ifndef CLI_KEYSTORE_KEYSTORE_H
#define CLI_KEYSTORE_KEYSTORE_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include <openssl/types.h>

#include "cli/remote.h"
#include "formats/keyref.h"

#define DEFAULT_KEY_DIRECTORY "/etc/batchrsa/keys"
#define DEFAULT_REFERENCE_DIRECTORY "/etc/batchrsa/refs"
#define DEFAULT_SITE_DIRECTORY "/etc/batchrsa/sites"

/* The strings must outlive the keystore. Only deleting and site files need site_directory. */
struct keystore_options {
    const char *key_directory;
    const char *reference_directory; /* each NAME.ref in it is a reference */
    const char *site_directory;      /* each file in it whose name starts with no dot is one */
    struct remote remote;
};

struct keystore;

/* Waits for the lock, and cleans up after an interrupted command. Returns NULL on failure. */
[[nodiscard]] struct keystore *keystore_open(const struct keystore_options *options);

/* Accepts NULL. */
void keystore_close(struct keystore *store);

/* ---- Importing: begin, add any number of keys, commit (one daemon reload), free. ---- */

struct import_options {
    /* Records new key files as imported by the hook, and writes no NAME.ref. */
    bool for_hook;
    bool replace;                /* overwrite a NAME.ref that names another key */
    bool offline;                /* do not contact the daemon */
    bool decrypt;                /* store keys unencrypted */
    const char *passphrase_file; /* unless `decrypt` is set, keys are stored encrypted with it */
};

struct import_request {
    const char *name;
    const EVP_PKEY *key;
    BIO *ciphertext;         /* the key as source_path has it, if encrypted; otherwise NULL */
    const char *source_path; /* NULL for a key that was generated in memory */
};

/* Valid until keystore_free_import(). */
struct import_result {
    struct keyref ref;
    bool committed; /* set by keystore_commit_import() if the daemon has loaded the key */
};

struct key_import;

[[nodiscard]] struct key_import *keystore_begin_import(struct keystore *store,
                                                       const struct import_options *options);

/* Writes NAME-ID.key, and keeps no pointer into `request`. Returns NULL on failure. */
[[nodiscard]] const struct import_result *keystore_add_key(struct key_import *import,
                                                           const struct import_request *request);

/*
 * Reloads the daemon, deletes the new files that it rejected, and writes NAME.ref for the others.
 * Returns true if every added key is committed.
 */
[[nodiscard]] bool keystore_commit_import(struct key_import *import);

/* Accepts NULL. */
void keystore_free_import(struct key_import *import);

/* ---- Generated keys. These never overwrite a file, and do not contact the daemon. ---- */

struct split;

/* The key is encrypted unless passphrase_file is NULL. */
[[nodiscard]] bool keystore_create_key_file(struct keystore *store, const char *path,
                                            const EVP_PKEY *key, const char *passphrase_file);
[[nodiscard]] bool keystore_create_split_file(struct keystore *store, const char *path,
                                              const struct split *split);
[[nodiscard]] bool keystore_create_reference_file(struct keystore *store, const char *path,
                                                  const struct keyref *ref);

/* ---- Site files ---- */

/* Atomically and durably creates or replaces `filename` in the site directory, which must exist. */
[[nodiscard]] bool keystore_write_site_file(struct keystore *store, const char *filename,
                                            const void *contents, size_t size, mode_t mode);

/* Succeeds if the file does not exist. */
[[nodiscard]] bool keystore_delete_site_file(struct keystore *store, const char *filename);

/* ---- Deleting ---- */

struct delete_options {
    bool force;           /* ignore recent use, unreadable references and a stopped daemon */
    uint64_t min_idle_ns; /* how long a key must have been unused */
};

/*
 * Deletes the keys that the operator named, each with its NAME.ref. A selector is a NAME, a prefix
 * of an ID or NAME-PREFIX, and must match exactly one key. Returns true if all were deleted.
 */
[[nodiscard]] bool keystore_delete_keys(struct keystore *store, char *const *selectors,
                                        size_t selector_count,
                                        const struct delete_options *options);

/*
 * Deletes the keys that the hook imported under one of `names` and that no reference names. Reloads
 * the daemon if it deleted any. Returns false if such a key remains or a reference is unreadable.
 */
[[nodiscard]] bool keystore_delete_unreferenced_hook_keys(struct keystore *store,
                                                          const char *const *names,
                                                          size_t name_count);

#endif
