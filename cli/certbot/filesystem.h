/* File operations of the certbot subcommands. Each reports its own errors. */
#ifndef CLI_CERTBOT_FILESYSTEM_H
#define CLI_CERTBOT_FILESYSTEM_H

#include <stddef.h>
#include <sys/types.h>

#include <openssl/types.h>

/* Returns a memory BIO that is wiped when freed, or NULL. The file must be at most 1 MiB. */
[[nodiscard]] BIO *read_file(const char *path);

BIO *create_buffer(void);
void append_bytes(BIO *buffer, const void *bytes, size_t size);
void append_buffer(BIO *buffer, BIO *suffix);
bool buffer_ends_with(BIO *buffer, BIO *suffix);
bool buffers_equal(BIO *left, BIO *right);

/* Atomically and durably creates or replaces a file with mode 0600. */
[[nodiscard]] bool write_state_file(const char *path, const char *text);

/* Makes `path` a symbolic link to `target`, atomically. Does not sync the directory. */
[[nodiscard]] bool replace_symlink(const char *target, const char *path);

[[nodiscard]] bool sync_directory(const char *path);

/* Deletes a file or a directory tree, without following links. Succeeds if it does not exist. */
[[nodiscard]] bool delete_tree(const char *path);

#endif
