#include "cli/keystore/catalog.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/cli.h"
#include "cli/keystore/store.h"

enum {
    /* Enough that a mistyped name such as "db" or "cafe" does not match an ID. */
    MIN_ID_PREFIX_DIGITS = 6,
};

static int compare_entries(const void *left, const void *right)
{
    const struct catalog_entry *a = left;
    const struct catalog_entry *b = right;
    int order = strcmp(a->name, b->name);
    return order != 0 ? order : memcmp(&a->id, &b->id, sizeof a->id);
}

static void add_file(struct catalog *catalog, int directory_fd, const char *filename)
{
    struct catalog_entry entry = {};
    enum key_part part = KEY_PART_KEY;
    struct stat status;
    entry.name = parse_key_filename(filename, &entry.id, &part);
    if (entry.name == NULL || fstatat(directory_fd, filename, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        S_ISDIR(status.st_mode)) {
        free(entry.name);
        return;
    }
    entry.has_part[part] = true;
    entry.modified_at = status.st_mtim;
    catalog->entries[catalog->count++] = entry;
}

/* Sorts the entries, which have one file each, and merges those of one key. */
static void merge_entries(struct catalog *catalog)
{
    qsort(catalog->entries, catalog->count, sizeof *catalog->entries, compare_entries);
    size_t merged_count = 0;
    for (size_t i = 0; i < catalog->count; i++) {
        const struct catalog_entry *entry = &catalog->entries[i];
        if (merged_count == 0 || compare_entries(&catalog->entries[merged_count - 1], entry) != 0) {
            catalog->entries[merged_count++] = *entry;
            continue;
        }
        struct catalog_entry *merged = &catalog->entries[merged_count - 1];
        for (enum key_part part = 0; part < KEY_PART_COUNT; part++) {
            merged->has_part[part] |= entry->has_part[part];
        }
        if (entry->has_part[KEY_PART_KEY]) {
            merged->modified_at = entry->modified_at;
        }
        free(entry->name);
    }
    catalog->count = merged_count;
}

bool catalog_read(struct catalog *catalog, const struct keystore *store)
{
    *catalog = (struct catalog){};
    struct dirent **files = NULL;
    int file_count = scandirat(store->key_directory_fd, ".", &files, NULL, NULL);
    if (file_count < 0) {
        cli_warn("cannot read %s: %s", store->options.key_directory, strerror(errno));
        return false;
    }
    catalog->entries = cli_need(calloc((size_t)file_count + 1, sizeof *catalog->entries));
    for (int i = 0; i < file_count; i++) {
        add_file(catalog, store->key_directory_fd, files[i]->d_name);
        free(files[i]);
    }
    free(files);
    merge_entries(catalog);
    return true;
}

void catalog_clear(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->count; i++) {
        free(catalog->entries[i].name);
    }
    free(catalog->entries);
    *catalog = (struct catalog){};
}

struct catalog_entry *catalog_find_entry(const struct catalog *catalog, const char *name,
                                         const struct batchrsa_key_id *id)
{
    const struct catalog_entry expected = {.name = (char *)name, .id = *id};
    return bsearch(&expected, catalog->entries, catalog->count, sizeof expected, compare_entries);
}

static bool is_id_prefix(const char *text, const struct batchrsa_key_id *id)
{
    size_t length = strlen(text);
    if (length < MIN_ID_PREFIX_DIGITS || strspn(text, "0123456789abcdefABCDEF") != length) {
        return false;
    }
    char id_text[ID_TEXT_BYTES];
    key_id_text(id, id_text);
    return strncasecmp(id_text, text, length) == 0;
}

static bool matches_selector(const struct catalog_entry *entry, const char *selector)
{
    size_t length = strlen(entry->name);
    if (strncmp(selector, entry->name, length) == 0 &&
        (selector[length] == '\0' ||
         (selector[length] == '-' && is_id_prefix(selector + length + 1, &entry->id)))) {
        return true;
    }
    return is_id_prefix(selector, &entry->id);
}

static void report_ambiguity(const struct catalog *catalog, const char *selector,
                             size_t match_count)
{
    cli_warn("%s is ambiguous: it matches %zu keys. Use one of these instead:", selector,
             match_count);
    for (size_t i = 0; i < catalog->count; i++) {
        if (matches_selector(&catalog->entries[i], selector)) {
            char id_text[ID_TEXT_BYTES];
            key_id_text(&catalog->entries[i].id, id_text);
            cli_warn("  %s-%.*s", catalog->entries[i].name, LISTED_ID_DIGITS, id_text);
        }
    }
}

struct catalog_entry *catalog_resolve_selector(const struct catalog *catalog,
                                               const struct keystore *store, const char *selector)
{
    struct catalog_entry *match = NULL;
    size_t match_count = 0;
    for (size_t i = 0; i < catalog->count; i++) {
        if (matches_selector(&catalog->entries[i], selector)) {
            match = &catalog->entries[i];
            match_count++;
        }
    }
    if (match_count == 0) {
        cli_warn("%s: no imported key in %s has that name or ID prefix (%d digits or more). For a "
                 "key that was not imported, delete the file that batchrsa keys --json shows, and "
                 "reload",
                 selector, store->options.key_directory, MIN_ID_PREFIX_DIGITS);
    } else if (match_count > 1) {
        report_ambiguity(catalog, selector, match_count);
    }
    return match_count == 1 ? match : NULL;
}
