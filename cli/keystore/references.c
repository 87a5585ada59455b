#include "cli/keystore/references.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/keystore/filename.h"
#include "formats/keyref.h"

/*
 * For a site file that does not parse: false if it is readable and holds something else, such as a
 * P-521 key, which the daemon does not support.
 */
static bool may_be_reference(const char *path)
{
    char prefix[4096];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return true;
    }
    ssize_t size = read(fd, prefix, sizeof prefix);
    close(fd);
    bool result = size <= 0 ||
                  memmem(prefix, (size_t)size, KEYREF_PEM_LABEL, strlen(KEYREF_PEM_LABEL)) != NULL;
    explicit_bzero(prefix, sizeof prefix);
    return result;
}

[[nodiscard]] static bool add_file(struct references *references, const char *directory,
                                   const char *filename, bool is_site_file)
{
    const char *suffix = strrchr(filename, '.');
    if (filename[0] == '.' ||
        (!is_site_file && (suffix == NULL || strcmp(suffix, REFERENCE_SUFFIX) != 0))) {
        return true;
    }
    char *path = cli_text("%s/%s", directory, filename);
    struct stat status;
    bool is_file = stat(path, &status) == 0 ? S_ISREG(status.st_mode) : errno != ENOENT;
    struct keyref ref;
    char error[KEYREF_ERROR_BYTES];
    if (is_file && keyref_read_public(&ref, path, error)) {
        char *name = is_site_file ? NULL : cli_text("%.*s", (int)(suffix - filename), filename);
        references->items[references->count++] = (struct reference){ref.id, path, name};
        return true;
    }
    bool ok = !is_file || (is_site_file && !may_be_reference(path));
    if (!ok) {
        cli_warn("%s", error);
    }
    free(path);
    return ok;
}

[[nodiscard]] static bool add_directory(struct references *references, const char *directory,
                                        bool is_site_directory)
{
    struct dirent **files = NULL;
    int file_count = scandir(directory, &files, NULL, NULL);
    if (file_count < 0 && errno != ENOENT) {
        cli_warn("cannot read %s: %s", directory, strerror(errno));
        return false;
    }
    size_t capacity = 0;
    if (file_count > 0) {
        references->items =
            cli_need(ckd_add(&capacity, references->count, file_count)
                         ? NULL
                         : reallocarray(references->items, capacity, sizeof *references->items));
    }
    bool ok = true;
    for (int i = 0; i < file_count; i++) {
        ok &= add_file(references, directory, files[i]->d_name, is_site_directory);
        free(files[i]);
    }
    free(files);
    return ok;
}

static int compare_references(const void *left, const void *right)
{
    const struct reference *a = left;
    const struct reference *b = right;
    int order = memcmp(&a->id, &b->id, sizeof a->id);
    return order != 0 ? order : strcmp(a->path, b->path);
}

bool references_read(struct references *references, const char *reference_directory,
                     const char *site_directory)
{
    *references = (struct references){.items = cli_need(malloc(sizeof *references->items))};
    bool ok = add_directory(references, reference_directory, false);
    ok &= add_directory(references, site_directory, true);
    qsort(references->items, references->count, sizeof *references->items, compare_references);
    return ok;
}

void references_clear(struct references *references)
{
    for (size_t i = 0; i < references->count; i++) {
        free(references->items[i].path);
        free(references->items[i].name);
    }
    free(references->items);
    *references = (struct references){0};
}

size_t references_find(const struct references *references, const struct batchrsa_key_id *id,
                       const struct reference **first)
{
    size_t low = 0;
    size_t high = references->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (memcmp(&references->items[middle].id, id, sizeof *id) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    while (high < references->count && memcmp(&references->items[high].id, id, sizeof *id) == 0) {
        high++;
    }
    *first = references->items + low;
    return high - low;
}
