/* The lock, recovery after an interrupted command, the daemon connection and site files. */
#include "cli/keystore/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/files.h"
#include "cli/keystore/filename.h"
#include "keys/staging.h"

batchrsa_client *store_get_client(struct keystore *store)
{
    if (store->client == NULL) {
        const struct remote *remote = &store->options.remote;
        store->client = remote_open(remote, "cannot connect to the daemon", remote->socket);
    }
    return store->client;
}

enum batchrsa_error store_reload_daemon(struct keystore *store,
                                        struct batchrsa_reload_report **report)
{
    *report = NULL;
    enum batchrsa_error error = batchrsa_reload_with_report(store->client, 0, report);
    store->has_rejected_files = error == BATCHRSA_ERROR_RELOAD_PARTIAL;
    store->daemon_is_current = error == BATCHRSA_OK || store->has_rejected_files;
    return store->daemon_is_current ? BATCHRSA_OK : error;
}

bool store_delete_file(const struct keystore *store, const char *filename)
{
    if (unlinkat(store->key_directory_fd, filename, 0) != 0 && errno != ENOENT) {
        cli_warn("cannot delete %s/%s: %s", store->options.key_directory, filename,
                 strerror(errno));
        return false;
    }
    return true;
}

bool store_delete_path(const char *path)
{
    char *parent = cli_text("%s", path);
    int directory_fd = open(dirname(parent), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok =
        (directory_fd >= 0 && unlink(path) == 0 && fsync(directory_fd) == 0) || errno == ENOENT;
    if (!ok) {
        cli_warn("cannot delete %s: %s", path, strerror(errno));
    }
    if (directory_fd >= 0) {
        close(directory_fd);
    }
    free(parent);
    return ok;
}

/* Moves the files of STAGING_DIRECTORY back. Sets *restored_any if there were some. */
[[nodiscard]] static bool restore_staged_files(const struct keystore *store, bool *restored_any)
{
    const char *directory = store->options.key_directory;
    /* The daemon's user may write in the key directory, so root follows no symlink there. */
    int staging_fd = openat(store->key_directory_fd, STAGING_DIRECTORY,
                            O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (staging_fd < 0) {
        return true;
    }
    struct dirent **entries = NULL;
    int count = scandirat(staging_fd, ".", &entries, NULL, NULL);
    bool ok = true;
    for (int i = 0; i < count; i++) {
        const char *filename = entries[i]->d_name;
        if (filename[0] != '.' &&
            renameat(staging_fd, filename, store->key_directory_fd, filename) == 0) {
            cli_warn("restored %s/%s, which an interrupted remove had staged", directory, filename);
            *restored_any = true;
        } else if (filename[0] != '.') {
            cli_warn("cannot restore %s/" STAGING_DIRECTORY "/%s: %s", directory, filename,
                     strerror(errno));
            ok = false;
        }
        free(entries[i]);
    }
    free(entries);
    close(staging_fd);
    unlinkat(store->key_directory_fd, STAGING_DIRECTORY, AT_REMOVEDIR);
    return ok;
}

/* True for a temporary file, an unconfirmed replacement of a key file, or a marker with no key. */
static bool is_leftover(int directory_fd, const char *filename)
{
    struct batchrsa_key_id id;
    enum key_part part = KEY_PART_KEY;
    char *name = parse_key_filename(filename, &id, &part);
    if (name == NULL) {
        return strncmp(filename, TEMPORARY_PREFIX, strlen(TEMPORARY_PREFIX)) == 0;
    }
    bool leftover = false;
    if (part == KEY_PART_PENDING || part == KEY_PART_MARKER) {
        char *key_filename = format_key_filename(name, &id, KEY_PART_KEY);
        bool has_key_file = faccessat(directory_fd, key_filename, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
        leftover = has_key_file == (part == KEY_PART_PENDING);
        free(key_filename);
    }
    free(name);
    return leftover;
}

/* A failure is harmless, and the next command tries again. */
static void delete_leftovers(const char *directory)
{
    int directory_fd = directory != NULL ? open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (directory_fd < 0) {
        return;
    }
    struct dirent **entries = NULL;
    int count = scandirat(directory_fd, ".", &entries, NULL, NULL);
    for (int i = 0; i < count; i++) {
        if (is_leftover(directory_fd, entries[i]->d_name)) {
            unlinkat(directory_fd, entries[i]->d_name, 0);
        }
        free(entries[i]);
    }
    free(entries);
    close(directory_fd);
}

[[nodiscard]] static bool recover_store(struct keystore *store)
{
    bool restored_any = false;
    bool ok = restore_staged_files(store, &restored_any);
    if (ok) {
        delete_leftovers(store->options.key_directory);
        delete_leftovers(store->options.site_directory);
    }
    if (restored_any && store_get_client(store) != NULL) {
        struct batchrsa_reload_report *report = NULL;
        if (store_reload_daemon(store, &report) != BATCHRSA_OK) {
            cli_warn("the daemon has not loaded the restored keys: run batchrsa reload");
        }
        batchrsa_reload_report_free(report);
    }
    return ok;
}

struct keystore *keystore_open(const struct keystore_options *options)
{
    struct keystore *store = cli_need(calloc(1, sizeof *store));
    store->options = *options;
    store->key_directory_fd = open(options->key_directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->key_directory_fd < 0 || flock(store->key_directory_fd, LOCK_EX) != 0) {
        cli_warn("cannot lock the key directory %s: %s", options->key_directory, strerror(errno));
    } else if (recover_store(store)) {
        return store;
    }
    keystore_close(store);
    return NULL;
}

void keystore_close(struct keystore *store)
{
    if (store == NULL) {
        return;
    }
    batchrsa_close(store->client);
    if (store->key_directory_fd >= 0) {
        close(store->key_directory_fd);
    }
    free(store);
}

bool keystore_write_site_file(struct keystore *store, const char *filename, const void *contents,
                              size_t size, mode_t mode)
{
    char *path = cli_text("%s/%s", store->options.site_directory, filename);
    bool ok = file_write_bytes(path, contents, size,
                               &(struct file_options){.replace = true, .mode = mode});
    if (!ok) {
        cli_warn("cannot write %s: %s", path, strerror(errno));
    }
    free(path);
    return ok;
}

bool keystore_delete_site_file(struct keystore *store, const char *filename)
{
    char *path = cli_text("%s/%s", store->options.site_directory, filename);
    bool ok = store_delete_path(path);
    free(path);
    return ok;
}
