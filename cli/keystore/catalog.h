/* The imported keys in the key directory. Only the files of this directory include it. */
#ifndef CLI_KEYSTORE_CATALOG_H
#define CLI_KEYSTORE_CATALOG_H

#include <time.h>

#include "cli/keystore/filename.h"
#include "cli/keystore/keystore.h"

/* The files that share one NAME and ID. */
struct catalog_entry {
    char *name;
    struct batchrsa_key_id id;
    bool has_part[KEY_PART_COUNT];
    struct timespec modified_at; /* of the key file */
    bool is_selected;            /* for deletion */
};

struct catalog {
    struct catalog_entry *entries; /* sorted by name, then ID */
    size_t count;
};

/* The caller clears the catalog, also after a failure. */
[[nodiscard]] bool catalog_read(struct catalog *catalog, const struct keystore *store);
void catalog_clear(struct catalog *catalog);

/* Returns NULL if there is no such entry. */
struct catalog_entry *catalog_find_entry(const struct catalog *catalog, const char *name,
                                         const struct batchrsa_key_id *id);

/* Returns the one entry that `selector` matches, or reports that none or several do. */
[[nodiscard]] struct catalog_entry *catalog_resolve_selector(const struct catalog *catalog,
                                                             const struct keystore *store,
                                                             const char *selector);

#endif
