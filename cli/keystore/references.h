/* An index of the references in the reference and site directories, by key ID. Read-only. */
#ifndef CLI_KEYSTORE_REFERENCES_H
#define CLI_KEYSTORE_REFERENCES_H

#include "batchrsa.h"

struct reference {
    struct batchrsa_key_id id;
    char *path;
    char *name; /* NAME, for NAME.ref in the reference directory. NULL for a site file */
};

struct references {
    struct reference *items; /* sorted by ID, then path */
    size_t count;
};

/*
 * Either directory may be missing. Returns false, having reported it, if a directory or reference
 * is unreadable or malformed; the index then has the others. The caller clears it in both cases.
 */
[[nodiscard]] bool references_read(struct references *references, const char *reference_directory,
                                   const char *site_directory);
void references_clear(struct references *references);

/* Returns the number of references that name `id`. They are adjacent, from *first. */
size_t references_find(const struct references *references, const struct batchrsa_key_id *id,
                       const struct reference **first);

#endif
