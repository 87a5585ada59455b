#include "cli/certbot/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/certbot/certificate.h"
#include "cli/certbot/filesystem.h"
#include "cli/cli.h"
#include "cli/files.h"

#define VERSION_FORMAT "%s/%s%u.pem" /* directory, kind, version */
/* A file that only the substitute for live/NAME has. */
#define SUBSTITUTE_MARKER ".batchrsa-substitute"

enum {
    KIND_COUNT = 4,
    MAX_VERSION = 1'000'000,
};

/* certbot ignores a version until it has all four files. */
static const char *const kinds[KIND_COUNT] = {"privkey", "cert", "chain", "fullchain"};

struct archive {
    char directory[PATH_MAX];
    char link_prefix[PATH_MAX]; /* the directory as the links name it */
    unsigned highest_version;   /* of any file */
};

static bool open_archive(struct archive *archive, const struct lineage *lineage,
                         const struct renewal_config *config)
{
    const char *configured = renewal_config_get(config, TOP_SECTION, "archive_dir");
    struct string_list filenames = {};
    bool ok =
        path_format(archive->directory, "%s/archive/%s", lineage->config_directory, lineage->name);
    if (configured == nullptr || strcmp(configured, archive->directory) == 0) {
        ok = ok && path_format(archive->link_prefix, "../../archive/%s", lineage->name);
    } else {
        ok = path_format(archive->directory, "%s", configured) &&
             path_format(archive->link_prefix, "%s", configured);
    }
    ok = ok && string_list_read_directory(&filenames, archive->directory);
    archive->highest_version = 0;
    for (size_t i = 0; i < filenames.count; i++) {
        const char *filename = filenames.items[i];
        char *suffix = nullptr;
        unsigned long version = strtoul(filename + strcspn(filename, "0123456789"), &suffix, 10);
        if (strcmp(suffix, ".pem") == 0 && version > archive->highest_version &&
            version < MAX_VERSION) {
            archive->highest_version = version;
        }
    }
    string_list_clear(&filenames);
    return ok;
}

bool archive_add_version(const struct lineage *lineage, const struct renewal_config *config)
{
    struct archive archive;
    struct stat old_key;
    if (!open_archive(&archive, lineage, config)) {
        return false;
    }
    if (stat(lineage->key_path, &old_key) != 0) {
        cli_warn("cannot read %s: %s", lineage->key_path, strerror(errno));
        return false;
    }
    /* As in certbot, a key inherits the access that the operator gave to its predecessor. */
    const struct file_options key_options = {.hand_over = true,
                                             .mode = old_key.st_mode & ACCESSPERMS,
                                             .owner = old_key.st_uid,
                                             .group = old_key.st_gid};
    const struct file_options certificate_options = {.mode = 0644};
    bool ok = true;
    for (size_t i = 0; ok && i < KIND_COUNT; i++) {
        char path[PATH_MAX];
        char source[PATH_MAX];
        ok = path_format(source, "%s/%s.pem", lineage->request_directory, kinds[i]) &&
             path_format(path, VERSION_FORMAT, archive.directory, kinds[i],
                         archive.highest_version + 1) &&
             file_write_and_free(path, read_file(source),
                                 i == 0 ? &key_options : &certificate_options);
    }
    return ok;
}

static bool is_version_usable(const struct archive *archive, unsigned version)
{
    char paths[KIND_COUNT][PATH_MAX];
    for (size_t i = 0; i < KIND_COUNT; i++) {
        struct stat status;
        if (!path_format(paths[i], VERSION_FORMAT, archive->directory, kinds[i], version) ||
            stat(paths[i], &status) != 0 || status.st_size == 0) {
            return false;
        }
    }
    struct pem_chain chain;
    EVP_PKEY *key = pem_chain_read(&chain, paths[KIND_COUNT - 1])
                        ? read_matching_key(paths[0], &chain)
                        : nullptr;
    bool usable = key != nullptr;
    EVP_PKEY_free(key);
    pem_chain_clear(&chain);
    return usable;
}

/* Also deletes previous_KIND.pem, to which certbot would roll an interrupted update back. */
static bool write_links(const char *directory, const struct archive *archive, unsigned version)
{
    bool ok = true;
    for (size_t i = 0; ok && i < KIND_COUNT; i++) {
        char target[PATH_MAX];
        char path[PATH_MAX];
        ok = path_format(path, "%s/previous_%s.pem", directory, kinds[i]) && delete_tree(path) &&
             path_format(target, VERSION_FORMAT, archive->link_prefix, kinds[i], version) &&
             path_format(path, "%s/%s.pem", directory, kinds[i]) && replace_symlink(target, path);
    }
    return ok && sync_directory(directory);
}

/* Deletes a directory of links. It stays if it has a subdirectory, which is the operator's. */
static void delete_link_directory(const char *directory)
{
    struct string_list filenames = {};
    bool listed = string_list_read_directory(&filenames, directory);
    for (size_t i = 0; listed && i < filenames.count; i++) {
        char path[PATH_MAX];
        if (path_format(path, "%s/%s", directory, filenames.items[i])) {
            unlink(path);
        }
    }
    string_list_clear(&filenames);
    rmdir(directory);
}

/* Creates `copy` with the owner and mode of `original`, and a hard link to each of its files. */
static bool copy_link_directory(const char *original, const char *copy)
{
    struct stat status;
    if (stat(original, &status) != 0 || (mkdir(copy, 0700) != 0 && errno != EEXIST) ||
        chown(copy, status.st_uid, status.st_gid) != 0 ||
        chmod(copy, status.st_mode & ALLPERMS) != 0) {
        cli_warn("cannot copy %s to %s: %s", original, copy, strerror(errno));
        return false;
    }
    struct string_list filenames = {};
    bool ok = string_list_read_directory(&filenames, original);
    for (size_t i = 0; ok && i < filenames.count; i++) {
        char source[PATH_MAX];
        char target[PATH_MAX];
        ok = path_format(source, "%s/%s", original, filenames.items[i]) &&
             path_format(target, "%s/%s", copy, filenames.items[i]);
        if (ok && link(source, target) != 0 && errno != EPERM) { /* EPERM: a subdirectory */
            cli_warn("cannot link %s to %s: %s", target, source, strerror(errno));
            ok = false;
        }
    }
    string_list_clear(&filenames);
    return ok;
}

static bool exchange_directories(const char *left, const char *right, const char *parent)
{
    if (renameat2(AT_FDCWD, left, AT_FDCWD, right, RENAME_EXCHANGE) != 0) {
        cli_warn("cannot exchange %s and %s: %s. Run certbot renew, which updates the links", left,
                 right, strerror(errno));
        return false;
    }
    return sync_directory(parent);
}

static bool is_version_linked(const char *directory, const struct archive *archive,
                              unsigned version)
{
    for (size_t i = 0; i < KIND_COUNT; i++) {
        char path[PATH_MAX];
        struct stat linked;
        struct stat archived;
        if (!path_format(path, "%s/previous_%s.pem", directory, kinds[i]) || path_exists(path) ||
            !path_format(path, "%s/%s.pem", directory, kinds[i]) || stat(path, &linked) != 0 ||
            !path_format(path, VERSION_FORMAT, archive->directory, kinds[i], version) ||
            stat(path, &archived) != 0 || linked.st_ino != archived.st_ino) {
            return false;
        }
    }
    return true;
}

bool archive_link_newest_version(const struct lineage *lineage, const struct renewal_config *config)
{
    struct archive archive;
    char parent[PATH_MAX];
    char substitute[PATH_MAX];
    char live_marker[PATH_MAX]; /* exists between the two exchanges, and so after a crash there */
    if (!open_archive(&archive, lineage, config) ||
        !path_format(live_marker, "%s/" SUBSTITUTE_MARKER, lineage->directory) ||
        !path_format(parent, "%s/..", lineage->directory) ||
        !path_format(substitute, "%s/.%s.batchrsa", parent, lineage->name)) {
        return false;
    }
    unsigned version = archive.highest_version;
    while (version > 0 && !is_version_usable(&archive, version)) {
        version--;
    }
    if (version == 0) {
        cli_warn("%s has no version whose key matches its certificate", archive.directory);
        return false;
    }
    /*
     * A substitute with the new links takes the directory's name while the original is updated. The
     * original then returns, since it may have subdirectories or be bind-mounted in a container.
     */
    bool ok = true;
    if (!path_exists(live_marker) || !path_exists(substitute)) {
        unlink(live_marker);
        delete_link_directory(substitute);
        if (is_version_linked(lineage->directory, &archive, version)) {
            return true;
        }
        char marker[PATH_MAX];
        ok = copy_link_directory(lineage->directory, substitute) &&
             path_format(marker, "%s/" SUBSTITUTE_MARKER, substitute) &&
             write_state_file(marker, "") && write_links(substitute, &archive, version) &&
             exchange_directories(substitute, lineage->directory, parent);
    }
    ok = ok && write_links(substitute, &archive, version) &&
         exchange_directories(substitute, lineage->directory, parent);
    if (!path_exists(live_marker)) {
        delete_link_directory(substitute);
    }
    return ok;
}
