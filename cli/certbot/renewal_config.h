/*
 * certbot's renewal/NAME.conf. Its format is ConfigObj's, which an INI library misreads: it has
 * nested sections, quoted and multi-line values, lists, and keys that contain colons.
 */
#ifndef CLI_CERTBOT_RENEWAL_CONFIG_H
#define CLI_CERTBOT_RENEWAL_CONFIG_H

#include <stddef.h>

#include "cli/certbot/string_list.h"

#define TOP_SECTION ""
#define PARAMETER_SECTION "renewalparams"
#define WEBROOT_SECTION "webroot_map"

struct renewal_entry {
    char *section; /* the innermost one */
    char *key;
    struct string_list values; /* one item, unless the value is a list */
    size_t start_offset;       /* the entry's lines in the text */
    size_t end_offset;
};

struct renewal_config {
    const char *path;
    char *text;
    struct renewal_entry *entries;
    size_t entry_count;
};

/* Reports its errors. `path` must outlive `config`. Clear `config` after a failure too. */
[[nodiscard]] bool renewal_config_read(struct renewal_config *config, const char *path);
void renewal_config_clear(struct renewal_config *config);

/* Returns the value, or the last item of a list. NULL if it is missing, empty or "None". */
const char *renewal_config_get(const struct renewal_config *config, const char *section,
                               const char *key);

/* Compares a value of PARAMETER_SECTION, ignoring case. */
bool renewal_config_has(const struct renewal_config *config, const char *key, const char *value);

/*
 * Replaces an entry's value, or deletes the entry if `value` is NULL. Rewrites the file atomically,
 * with all other lines unchanged, and reloads `config`. Does nothing if there is no such entry.
 * The caller holds certbot's lock.
 */
[[nodiscard]] bool renewal_config_replace(struct renewal_config *config, const char *section,
                                          const char *key, const char *value);

#endif
