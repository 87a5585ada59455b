#include "keys/read.h"

#include <dirent.h>
#include <errno.h>
#include <fts.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "keys/staging.h"

struct walk {
    const struct key_reader *reader;
    struct key_decoder *decoder;
    struct key_list *list;
    size_t refusals;
    void *folders; /* a tsearch() tree of those entered */
};

struct folder {
    dev_t device;
    ino_t inode;
};

static void report(struct walk *walk, enum key_verdict verdict, const char *path, const char *cause)
{
    if (verdict == KEY_REFUSED) {
        walk->refusals++;
    }
    if (walk->reader->report != NULL) {
        walk->reader->report(walk->reader->context, verdict, path, cause);
    }
}

static bool add_key(struct walk *walk, const EVP_PKEY *source, const char *path,
                    const uint8_t *digest, char cause[KEY_ERROR_BYTES])
{
    struct key *key = walk->reader->load(source, path, &walk->reader->settings, cause);
    if (key == NULL) {
        return false;
    }
    memcpy(key->file_digest, digest, sizeof key->file_digest);
    bool added = key_list_add(walk->list, key);
    snprintf(cause, KEY_ERROR_BYTES, "%s", added ? "" : "out of memory");
    key_release(key);
    return added;
}

/* All of them or none, so that a refused file never counts as loaded too. */
static void add_keys(struct walk *walk, const struct key_file *file, const char *path)
{
    struct key_list *list = walk->list;
    size_t before = list->count;
    for (size_t i = 0; i < file->count; i++) {
        char cause[KEY_ERROR_BYTES];
        if (!add_key(walk, file->keys[i], path, file->digest, cause)) {
            while (list->count > before) {
                key_release(list->keys[--list->count]);
            }
            report(walk, KEY_REFUSED, path, cause);
            return;
        }
    }
}

/* An empty or garbled file of such a name is a key gone wrong, not some other file. */
static bool is_named_like_a_key(const char *name)
{
    static const char *const endings[] = {".key", ".pem", ".der", ".p8", ".pk8", ".p12", ".pfx"};
    const char *ending = strrchr(name, '.');
    for (size_t i = 0; ending != NULL && i < sizeof endings / sizeof endings[0]; i++) {
        if (strcasecmp(ending, endings[i]) == 0) {
            return true;
        }
    }
    return false;
}

static bool may_skip(const struct walk *walk, const FTSENT *entry, enum key_file_kind kind)
{
    bool in_folder = entry->fts_level != FTS_ROOTLEVEL;
    if (kind == KEY_FILE_OTHER) {
        return in_folder || walk->reader->skip_other_files;
    }
    return kind == KEY_FILE_UNKNOWN && in_folder && !is_named_like_a_key(entry->fts_name);
}

static void read_file(struct walk *walk, const FTSENT *entry)
{
    struct key_file file;
    key_file_decode(walk->decoder, entry->fts_path, &file);
    if (file.kind == KEY_FILE_PRIVATE) {
        add_keys(walk, &file, entry->fts_path);
        if (file.has_unsupported_key) {
            report(walk, KEY_UNSUPPORTED, entry->fts_path, file.cause);
        }
    } else if (file.kind != KEY_FILE_RECALLED) {
        enum key_verdict skipped = file.has_unsupported_key ? KEY_UNSUPPORTED : KEY_SKIPPED;
        report(walk, may_skip(walk, entry, file.kind) ? skipped : KEY_REFUSED, entry->fts_path,
               file.cause);
    }
    key_file_clear(&file);
}

static int compare_folders(const void *left, const void *right)
{
    const struct folder *a = left;
    const struct folder *b = right;
    if (a->device != b->device) {
        return a->device < b->device ? -1 : 1;
    }
    return (a->inode > b->inode) - (a->inode < b->inode);
}

/* Only once: a chain of folders, each with two links to the next, has 2^n paths. */
static bool may_enter(struct walk *walk, const FTSENT *entry)
{
    struct folder *folder = malloc(sizeof *folder);
    struct folder **known = NULL;
    if (folder != NULL) {
        *folder = (struct folder){entry->fts_statp->st_dev, entry->fts_statp->st_ino};
        known = tsearch(folder, &walk->folders, compare_folders);
    }
    if (known == NULL) {
        report(walk, KEY_REFUSED, entry->fts_path, strerror(ENOMEM));
    } else if (*known != folder) {
        report(walk, KEY_SKIPPED, entry->fts_path, "a folder that was read by another path");
    } else {
        return true;
    }
    free(folder);
    return false;
}

/* Reports each staged file, or the directory if it is unreadable, as it usually is root's. */
static void report_staged_files(struct walk *walk, const char *directory)
{
    struct dirent **files = NULL;
    int file_count = scandir(directory, &files, NULL, alphasort);
    if (file_count < 0) {
        report(
            walk, KEY_REFUSED, directory,
            "an interrupted batchrsa remove staged key files here, and they are not loaded. Move "
            "them to the parent directory, and delete this one");
    }
    for (int i = 0; i < file_count; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", directory, files[i]->d_name);
        if (files[i]->d_name[0] != '.') {
            report(walk, KEY_REFUSED, path,
                   "staged by an interrupted batchrsa remove, and not loaded. Move it up one "
                   "directory");
        }
        free(files[i]);
    }
    free(files);
}

static void visit(struct walk *walk, FTS *tree, FTSENT *entry)
{
    bool named = entry->fts_level == FTS_ROOTLEVEL;
    if (!named && entry->fts_info == FTS_D && strcmp(entry->fts_name, STAGING_DIRECTORY) == 0) {
        report_staged_files(walk, entry->fts_path);
    }
    if (!named && (entry->fts_name[0] == '.' || strcmp(entry->fts_name, "lost+found") == 0)) {
        fts_set(tree, entry, FTS_SKIP);
        return;
    }
    switch (entry->fts_info) {
    case FTS_F:
        read_file(walk, entry);
        break;
    case FTS_D:
        if (!may_enter(walk, entry)) {
            fts_set(tree, entry, FTS_SKIP);
        }
        break;
    case FTS_DP:
        break;
    case FTS_DC:
        report(walk, KEY_SKIPPED, entry->fts_path, "a link to a folder above it");
        break;
    case FTS_SLNONE:
        report(walk, KEY_REFUSED, entry->fts_path, "the link's target is missing or out of reach");
        break;
    case FTS_DEFAULT:
        report(walk, named ? KEY_REFUSED : KEY_SKIPPED, entry->fts_path, "not a regular file");
        break;
    default:
        report(walk, KEY_REFUSED, entry->fts_path, strerror(entry->fts_errno));
    }
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

size_t keys_read(const struct key_reader *reader, const char *path, struct key_list *list)
{
    struct walk walk = {reader, key_decoder_new(reader->types, reader->passphrase_file), list, 0,
                        NULL};
    char *roots[] = {(char *)path, NULL};
    FTS *tree = NULL;
    errno = ENOMEM;
    if (walk.decoder != NULL) {
        key_decoder_recall_with(walk.decoder, reader->recall, reader->context);
        tree = fts_open(roots, FTS_LOGICAL | FTS_NOCHDIR, compare_names);
    }
    while (tree != NULL) {
        errno = 0;
        FTSENT *entry = fts_read(tree);
        if (entry == NULL) {
            break;
        }
        visit(&walk, tree, entry);
    }
    if (errno != 0) {
        report(&walk, KEY_REFUSED, path, strerror(errno));
    }
    if (tree != NULL) {
        fts_close(tree);
    }
    tdestroy(walk.folders, free);
    key_decoder_free(walk.decoder);
    return walk.refusals;
}
