/* The state of an open keystore. Only the files of this directory include it. */
#ifndef CLI_KEYSTORE_STORE_H
#define CLI_KEYSTORE_STORE_H

#include "cli/keystore/keystore.h"

struct keystore {
    struct keystore_options options;
    int key_directory_fd;    /* holds the lock */
    batchrsa_client *client; /* NULL until store_get_client() */
    bool daemon_is_current;  /* it has reloaded since the lock was taken */
    bool has_rejected_files; /* in that reload */
};

/* Returns NULL on failure, which it reports. */
[[nodiscard]] batchrsa_client *store_get_client(struct keystore *store);

/*
 * Reloads the daemon and reports nothing. Rejected key files are in *report and count as success.
 * The caller frees *report, which may be NULL. store_get_client() must have succeeded.
 */
[[nodiscard]] enum batchrsa_error store_reload_daemon(struct keystore *store,
                                                      struct batchrsa_reload_report **report);

/* Deletes a file of the key directory. Succeeds if it does not exist. */
[[nodiscard]] bool store_delete_file(const struct keystore *store, const char *filename);

/* Deletes a file durably. Succeeds if it does not exist. */
[[nodiscard]] bool store_delete_path(const char *path);

#endif
