#include "cli/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <openssl/pem.h>

#include "cli/cli.h"
#include "common/units.h"

enum {
    PUBLIC_FILE_MODE = 0644,
    PUBLIC_FOLDER_MODE = 0755,
};

bool path_format(char path[PATH_MAX], const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);
    if (length < 0 || length >= PATH_MAX) {
        cli_warn("%.200s...: %s", path, strerror(ENAMETOOLONG));
        return false;
    }
    return true;
}

bool path_exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

static bool make_one_folder(const char *path, mode_t mode)
{
    if (mkdir(path, mode) != 0 && errno != EEXIST) {
        cli_warn("cannot make the folder %s: %s", path, strerror(errno));
        return false;
    }
    return true;
}

bool folder_make(const char *path, mode_t mode)
{
    char parent[PATH_MAX];
    for (const char *slash = strchr(path, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        if (!path_format(parent, "%.*s/", (int)(slash - path), path) ||
            !make_one_folder(parent, PUBLIC_FOLDER_MODE)) {
            return false;
        }
    }
    return make_one_folder(path, mode);
}

void stems_find(struct stems *stems, const char *folder, const char *ending)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, versionsort);
    if (count < 0) {
        return;
    }
    stems->items = calloc((size_t)count + 1, sizeof(char *));
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        const char *dot = strrchr(name, '.');
        if (stems->items != NULL && name[0] != '.' && dot != NULL && strcmp(dot, ending) == 0) {
            stems->items[stems->count] = strndup(name, (size_t)(dot - name));
            stems->count += stems->items[stems->count] != NULL;
        }
        free(entries[i]);
    }
    free(entries);
    errno = ENOENT;
}

void stems_clear(struct stems *stems)
{
    for (size_t i = 0; i < stems->count; i++) {
        free(stems->items[i]);
    }
    free(stems->items);
    *stems = (struct stems){0};
}

/* A file to be handed over is not for the group that it is born with. */
static mode_t creation_mode(const struct file_options *options)
{
    return options->hand_over ? options->mode & S_IRWXU : options->mode;
}

static bool fill(int file, struct iovec contents, const struct file_options *options)
{
    const char *next = contents.iov_base;
    ssize_t left = (ssize_t)contents.iov_len;
    while (left > 0) {
        ssize_t written = write(file, next, (size_t)left);
        if (written < 0) {
            return false;
        }
        next += written;
        left -= written;
    }
    if (options->hand_over &&
        (fchown(file, options->owner, options->group) != 0 || fchmod(file, options->mode) != 0)) {
        return false;
    }
    return options->unsynced || fsync(file) == 0;
}

/* A file that has no name until it is whole: a process killed meanwhile leaves nothing. */
static bool create_unseen(int folder, const char *name, struct iovec contents,
                          const struct file_options *options)
{
    int file = openat(folder, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, creation_mode(options));
    if (file < 0) {
        return false;
    }
    char handle[64];
    snprintf(handle, sizeof handle, "/proc/self/fd/%d", file);
    bool ok = fill(file, contents, options) &&
              linkat(AT_FDCWD, handle, folder, name, AT_SYMLINK_FOLLOW) == 0;
    close(file);
    return ok;
}

/* Where the other way fails: it needs /proc, and a file system other than NFS. */
static bool create_in_sight(int folder, const char *name, struct iovec contents,
                            const struct file_options *options)
{
    int file =
        openat(folder, name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, creation_mode(options));
    if (file < 0) {
        return false;
    }
    bool ok = fill(file, contents, options);
    close(file);
    return ok;
}

/*
 * Under a name with a dot, which the daemon passes over, and then under its own. It has the first
 * as briefly as can be: a hidden copy of a key would outlast the key's deletion.
 */
static bool create_aside(int folder, const char *name, struct iovec contents,
                         const struct file_options *options)
{
    char aside[64];
    snprintf(aside, sizeof aside, TEMPORARY_PREFIX "%d-%llx", getpid(),
             (unsigned long long)clock_now());
    bool ok = create_unseen(folder, aside, contents, options) ||
              create_in_sight(folder, aside, contents, options);
    if (ok) {
        /* FAT has no links, and NFS cannot refuse to replace. */
        ok = renameat2(folder, aside, folder, name, options->replace ? 0 : RENAME_NOREPLACE) == 0 ||
             (!options->replace && linkat(folder, aside, folder, name, 0) == 0);
    }
    int cause = errno;
    unlinkat(folder, aside, 0);
    errno = cause;
    return ok;
}

bool file_write_bytes(const char *path, const void *bytes, size_t size,
                      const struct file_options *options)
{
    struct iovec contents = {(void *)bytes, size};
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%s", path);
    const char *slash = strrchr(path, '/');
    const char *name = slash != NULL ? slash + 1 : path;
    int folder =
        open(dirname(parent), (options->unsynced ? O_PATH : O_RDONLY) | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) {
        return false;
    }
    bool ok = ((!path_exists(path) && create_unseen(folder, name, contents, options)) ||
               create_aside(folder, name, contents, options)) &&
              (options->unsynced || fsync(folder) == 0);
    close(folder);
    return ok;
}

/* Frees the contents. */
static bool save(const char *path, BIO *contents, bool encoded, const struct file_options *options)
{
    char *bytes = NULL;
    long size = encoded ? BIO_get_mem_data(contents, &bytes) : 0;
    errno = ENOMEM;
    bool ok = encoded && file_write_bytes(path, bytes, (size_t)size, options);
    if (!ok) {
        cli_warn("cannot write %s: %s", path, strerror(errno));
    }
    BIO_free(contents);
    return ok;
}

static bool save_public(const char *path, BIO *contents, bool encoded, bool replace)
{
    struct file_options options = {.replace = replace, .mode = PUBLIC_FILE_MODE};
    return save(path, contents, encoded, &options);
}

bool file_write_and_free(const char *path, BIO *contents, const struct file_options *options)
{
    return contents != NULL && save(path, contents, true, options);
}

bool file_write_request(const char *path, const X509_REQ *request, bool replace)
{
    BIO *pem = BIO_new(BIO_s_mem());
    return save_public(path, pem, pem != NULL && PEM_write_bio_X509_REQ(pem, request), replace);
}

bool file_write_certificate(const char *path, const X509 *certificate)
{
    BIO *pem = BIO_new(BIO_s_mem());
    return save_public(path, pem, pem != NULL && PEM_write_bio_X509(pem, certificate), false);
}
