/* For the subcommands that hold private keys. */
#ifndef CLI_PRIVATE_KEY_H
#define CLI_PRIVATE_KEY_H

#include <openssl/types.h>

#include "algorithm.h"

/* Keeps this process's memory out of core files. */
void forbid_core_files(void);

/*
 * Returns the one key of `types` in a file, validated as the daemon would but for its size, or NULL
 * on failure, which it reports.
 */
[[nodiscard]] EVP_PKEY *private_key_read(const char *path, const struct key_types *types,
                                         const char *passphrase_file);

#endif
