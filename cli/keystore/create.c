/* Creates the files of a generated key. */
#include "cli/files.h"
#include "cli/keystore/encode.h"
#include "cli/keystore/keystore.h"

bool keystore_create_key_file([[maybe_unused]] struct keystore *store, const char *path,
                              const EVP_PKEY *key, const char *passphrase_file)
{
    return file_write_and_free(path, encode_private_key(key, passphrase_file),
                               &(struct file_options){.mode = 0600});
}

bool keystore_create_split_file([[maybe_unused]] struct keystore *store, const char *path,
                                const struct split *split)
{
    return file_write_and_free(path, encode_split(split), &(struct file_options){.mode = 0600});
}

bool keystore_create_reference_file([[maybe_unused]] struct keystore *store, const char *path,
                                    const struct keyref *ref)
{
    return file_write_and_free(path, encode_reference(ref), &(struct file_options){.mode = 0644});
}
