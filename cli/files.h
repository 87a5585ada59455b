/* Writes files whole or not at all. Each call that fails has said why, on standard error. */
#ifndef CLI_FILES_H
#define CLI_FILES_H

#include <limits.h>
#include <sys/types.h>

#include <openssl/x509.h>

/* Of a file that is about to be renamed. It remains only if the process is killed before that. */
#define TEMPORARY_PREFIX ".batchrsa-"

struct file_options {
    bool replace;   /* or else a file that exists is an error */
    bool hand_over; /* to the owner and group below, with exactly this mode, whatever the umask */
    bool unsynced;  /* for what can be made again: do not wait for the disk */
    mode_t mode;
    uid_t owner;
    gid_t group;
};

[[nodiscard]] __attribute__((format(printf, 2, 3))) bool path_format(char path[PATH_MAX],
                                                                     const char *format, ...);

/* True for a dangling link too. */
bool path_exists(const char *path);

/* Makes its parents as well, with mode 0755. One that exists is left as it is. */
[[nodiscard]] bool folder_make(const char *path, mode_t mode);

/* The names in a folder that end so, without that ending: e3 before e11. Starts as all zeros. */
struct stems {
    size_t count;
    char **items;
};

/* Says nothing: a folder that cannot be read has none, and errno says why. */
void stems_find(struct stems *stems, const char *folder, const char *ending);
void stems_clear(struct stems *stems);

/* This one says nothing, and errno says why it failed. */
[[nodiscard]] bool file_write_bytes(const char *path, const void *bytes, size_t size,
                                    const struct file_options *options);

/* Writes and frees a memory BIO. Returns false, and reports nothing, if `contents` is NULL. */
[[nodiscard]] bool file_write_and_free(const char *path, BIO *contents,
                                       const struct file_options *options);

/* In PEM. */
[[nodiscard]] bool file_write_request(const char *path, const X509_REQ *request, bool replace);
[[nodiscard]] bool file_write_certificate(const char *path, const X509 *certificate);

#endif
