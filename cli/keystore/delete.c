/* The deletion rule. All checks precede the first unlink(), so nothing ever has to be undone. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/keystore/catalog.h"
#include "cli/keystore/references.h"
#include "cli/keystore/store.h"
#include "common/units.h"

enum {
    MINUTE_SECONDS = 60,
    HOUR_SECONDS = 60 * MINUTE_SECONDS,
};

struct deletion {
    struct keystore *store;
    struct delete_options options;
    bool for_hook;
    struct catalog catalog;
    struct references references;
    batchrsa_keys *loaded_keys; /* NULL if options.force is set and no daemon is running */
    double now;                 /* these two are Unix times in seconds */
    double daemon_start_time;
};

static double convert_to_seconds(struct timespec time)
{
    return (double)time.tv_sec + (double)time.tv_nsec / (double)SECOND;
}

/* Reports why the key is not deleted, frees `reason` and returns false. */
static bool reject_deletion(const struct deletion *deletion, const struct catalog_entry *entry,
                            char *reason, bool can_force)
{
    char id_text[ID_TEXT_BYTES];
    key_id_text(&entry->id, id_text);
    cli_warn("key %s-%.*s not removed: %s%s", entry->name, LISTED_ID_DIGITS, id_text, reason,
             can_force && !deletion->for_hook ? "; use --force" : "");
    free(reason);
    return false;
}

/* ---- The daemon's state ---- */

static void read_status_metric(void *context, const char *name, const char *, double number)
{
    struct deletion *deletion = context;
    if (strcmp(name, "daemon.uptime_us") == 0) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        deletion->now = convert_to_seconds(now);
        deletion->daemon_start_time = deletion->now - number / 1e6;
    }
}

/* Reports a config error itself, and leaves other errors to the caller. */
[[nodiscard]] static enum batchrsa_error reload_daemon(struct keystore *store)
{
    struct batchrsa_reload_report *report = NULL;
    enum batchrsa_error error = store_reload_daemon(store, &report);
    if (report != NULL && report->failure[0] != '\0') {
        cli_warn("the daemon says: %s", report->failure);
    }
    batchrsa_reload_report_free(report);
    return error;
}

/* Reloads first, so that the checks apply to the config that the daemon's next start would read. */
[[nodiscard]] static bool query_daemon(struct deletion *deletion)
{
    struct keystore *store = deletion->store;
    batchrsa_client *client = store_get_client(store);
    if (client == NULL) {
        return false;
    }
    enum batchrsa_error error = store->daemon_is_current ? BATCHRSA_OK : reload_daemon(store);
    if (error == BATCHRSA_OK) {
        error = batchrsa_status(client, read_status_metric, deletion);
    }
    if (error == BATCHRSA_OK) {
        error =
            batchrsa_select_keys(client, NULL, BATCHRSA_SELECT_RETIRING | BATCHRSA_SELECT_DETAILS,
                                 &deletion->loaded_keys);
    }
    if (error != BATCHRSA_OK && !(error == BATCHRSA_ERROR_NO_DAEMON && deletion->options.force)) {
        remote_explain_operator("nothing is removed", client, error);
        return false;
    }
    return true;
}

static const struct batchrsa_key *find_loaded_key(const struct deletion *deletion,
                                                  const struct catalog_entry *entry)
{
    return deletion->loaded_keys != NULL ? batchrsa_keys_find(deletion->loaded_keys, &entry->id)
                                         : NULL;
}

/* Goes by the filename, as the daemon may see the directory under another path. May return NULL. */
static const struct catalog_entry *find_entry_by_path(const struct deletion *deletion,
                                                      const char *path)
{
    struct batchrsa_key_id id;
    enum key_part part = KEY_PART_KEY;
    char *name = parse_key_filename(basename(path), &id, &part);
    const struct catalog_entry *entry =
        name != NULL ? catalog_find_entry(&deletion->catalog, name, &id) : NULL;
    free(name);
    return entry;
}

/* Returns a file that keeps the key in service after this deletion, or NULL. */
static const char *find_remaining_file(const struct deletion *deletion,
                                       const struct catalog_entry *entry)
{
    const struct batchrsa_key *key = find_loaded_key(deletion, entry);
    for (size_t i = 0; key != NULL && !key->retiring && i < key->path_count; i++) {
        const struct catalog_entry *owner = find_entry_by_path(deletion, key->paths[i]);
        if ((owner == NULL || !owner->is_selected) && access(key->paths[i], F_OK) == 0) {
            return key->paths[i];
        }
    }
    return NULL;
}

/* ---- The checks. Each returns true if the key may be deleted. ---- */

/* The daemon does not start if a file that a `keys` setting names is missing. */
[[nodiscard]] static bool check_not_required(const struct deletion *deletion,
                                             const struct catalog_entry *entry,
                                             const struct batchrsa_key *key)
{
    uint64_t path_mask = 0;
    for (size_t i = 0; i < key->path_count; i++) {
        path_mask |= (uint64_t)(find_entry_by_path(deletion, key->paths[i]) == entry) << i;
    }
    if (path_mask == 0) {
        path_mask = UINT64_C(1) << key->path_count;
    }
    return (key->deletable_path_mask & path_mask) == path_mask ||
           reject_deletion(deletion, entry,
                           cli_text("a `keys` setting or a symlink of the daemon names its file "
                                    "(see batchrsa keys --json), or the running daemon is older "
                                    "than this command"),
                           false);
}

/* True for the NAME.ref of a selected key, which is deleted with that key. */
static bool is_reference_selected(const struct deletion *deletion,
                                  const struct reference *reference)
{
    const struct catalog_entry *owner =
        reference->name != NULL
            ? catalog_find_entry(&deletion->catalog, reference->name, &reference->id)
            : NULL;
    return owner != NULL && owner->is_selected;
}

[[nodiscard]] static bool check_not_referenced(const struct deletion *deletion,
                                               const struct catalog_entry *entry)
{
    const struct reference *references = NULL;
    size_t count = references_find(&deletion->references, &entry->id, &references);
    size_t index = 0;
    while (index < count && is_reference_selected(deletion, &references[index])) {
        index++;
    }
    if (index == count) {
        return true;
    }
    const char *path = references[index].path;
    const char *remaining_file = find_remaining_file(deletion, entry);
    if (remaining_file == NULL) {
        return reject_deletion(deletion, entry,
                               cli_text("referenced by %s; delete that file first", path), false);
    }
    /* Until it restarts, the daemon lists a rejected file under the key that the file once held. */
    return !deletion->store->has_rejected_files ||
           reject_deletion(deletion, entry,
                           cli_text("referenced by %s, and its other file %s may be among those "
                                    "that batchrsa reload rejects; fix those first",
                                    path, remaining_file),
                           false);
}

/* The caller frees the result. */
static char *format_event_age(const char *event, double seconds)
{
    int unit = seconds >= 2 * HOUR_SECONDS     ? HOUR_SECONDS
               : seconds >= 2 * MINUTE_SECONDS ? MINUTE_SECONDS
                                               : 1;
    const char *unit_name = unit == HOUR_SECONDS ? "h" : unit == MINUTE_SECONDS ? "min" : "s";
    return cli_text("%s %" PRId64 " %s ago", event, (int64_t)seconds / unit, unit_name);
}

/* The daemon knows only of uses since its start. */
[[nodiscard]] static bool check_idle(const struct deletion *deletion,
                                     const struct catalog_entry *entry,
                                     const struct batchrsa_key *key)
{
    double min_idle = (double)deletion->options.min_idle_ns / (double)SECOND;
    double idle = MAX(0, deletion->now - (double)key->last_used);
    double uptime = deletion->now - deletion->daemon_start_time;
    if (key->last_used != 0 && idle < min_idle) {
        return reject_deletion(deletion, entry, format_event_age("it was used", idle), true);
    }
    if (uptime < min_idle && convert_to_seconds(entry->modified_at) < deletion->daemon_start_time) {
        return reject_deletion(
            deletion, entry,
            format_event_age("it may be in use, since the daemon started only", uptime), true);
    }
    return true;
}

[[nodiscard]] static bool check_entry(const struct deletion *deletion,
                                      const struct catalog_entry *entry)
{
    if (!entry->has_part[KEY_PART_KEY] && !entry->has_part[KEY_PART_PENDING]) {
        return true; /* an interrupted deletion left the .split file */
    }
    const struct batchrsa_key *key = find_loaded_key(deletion, entry);
    if ((key != NULL && !check_not_required(deletion, entry, key)) ||
        !check_not_referenced(deletion, entry)) {
        return false;
    }
    if (deletion->options.force) {
        return true;
    }
    if (key == NULL) {
        return reject_deletion(deletion, entry,
                               cli_text("it is not loaded in the daemon at %s, so another daemon "
                                        "may use it",
                                        batchrsa_socket_path(deletion->store->client)),
                               true);
    }
    return check_idle(deletion, entry, key);
}

/* ---- Deleting ---- */

/* Deletes the selected references to the key, so that none outlives the key's last file. */
[[nodiscard]] static bool delete_references(const struct deletion *deletion,
                                            const struct catalog_entry *entry)
{
    const char *remaining_file = find_remaining_file(deletion, entry);
    if (remaining_file != NULL) {
        cli_warn("%s: the key stays in service from %s", entry->name, remaining_file);
    }
    const struct reference *references = NULL;
    size_t count = references_find(&deletion->references, &entry->id, &references);
    for (size_t i = 0; i < count; i++) {
        const char *path = references[i].path;
        if (is_reference_selected(deletion, &references[i]) && access(path, F_OK) == 0) {
            if (!store_delete_path(path)) {
                return false;
            }
            cli_print("removed %s", path);
        }
    }
    return true;
}

[[nodiscard]] static bool delete_key_files(const struct keystore *store,
                                           const struct catalog_entry *entry)
{
    bool ok = true;
    for (enum key_part part = 0; ok && part < KEY_PART_COUNT; part++) {
        char *filename = format_key_filename(entry->name, &entry->id, part);
        ok = !entry->has_part[part] || store_delete_file(store, filename);
        if (ok && entry->has_part[part] && part != KEY_PART_MARKER) {
            cli_print("removed %s/%s", store->options.key_directory, filename);
        }
        free(filename);
    }
    return ok;
}

/* Returns true if every selected key was deleted. */
[[nodiscard]] static bool delete_selected_keys(struct deletion *deletion)
{
    struct keystore *store = deletion->store;
    const struct catalog *catalog = &deletion->catalog;
    if (!query_daemon(deletion)) {
        return false;
    }
    /* A rejected key keeps its file, so deselecting it cannot invalidate an earlier check. */
    bool ok = true;
    for (struct catalog_entry *entry = catalog->entries; entry < catalog->entries + catalog->count;
         entry++) {
        if (entry->is_selected && !check_entry(deletion, entry)) {
            entry->is_selected = ok = false;
        }
    }
    bool deleted_any = false;
    for (size_t i = 0; i < catalog->count; i++) {
        const struct catalog_entry *entry = &catalog->entries[i];
        if (entry->is_selected) {
            ok &= delete_references(deletion, entry) && delete_key_files(store, entry);
            deleted_any = true;
        }
    }
    if (deleted_any && fsync(store->key_directory_fd) != 0) {
        cli_warn("cannot sync %s: %s", store->options.key_directory, strerror(errno));
        ok = false;
    }
    enum batchrsa_error error =
        deleted_any && deletion->loaded_keys != NULL ? reload_daemon(store) : BATCHRSA_OK;
    if (error != BATCHRSA_OK) {
        remote_explain_operator("the keys stay in service until batchrsa reload succeeds",
                                store->client, error);
    }
    return ok && error == BATCHRSA_OK;
}

/* An unreadable reference may name any key. The caller ends the deletion, also after a failure. */
[[nodiscard]] static bool begin_deletion(struct deletion *deletion)
{
    const struct keystore_options *options = &deletion->store->options;
    if (!references_read(&deletion->references, options->reference_directory,
                         options->site_directory) &&
        !deletion->options.force) {
        cli_warn("nothing is removed: cannot tell which keys are referenced");
        return false;
    }
    return catalog_read(&deletion->catalog, deletion->store);
}

static void end_deletion(struct deletion *deletion)
{
    batchrsa_keys_free(deletion->loaded_keys);
    references_clear(&deletion->references);
    catalog_clear(&deletion->catalog);
}

bool keystore_delete_keys(struct keystore *store, char *const *selectors, size_t selector_count,
                          const struct delete_options *options)
{
    struct deletion deletion = {.store = store, .options = *options};
    bool has_begun = begin_deletion(&deletion);
    size_t resolved_count = 0;
    for (size_t i = 0; has_begun && i < selector_count; i++) {
        struct catalog_entry *entry =
            catalog_resolve_selector(&deletion.catalog, store, selectors[i]);
        if (entry != NULL) {
            entry->is_selected = true;
            resolved_count++;
        }
    }
    bool ok = resolved_count > 0 && delete_selected_keys(&deletion);
    end_deletion(&deletion);
    return ok && resolved_count == selector_count;
}

static bool contains_name(const char *const *names, size_t name_count, const char *name)
{
    for (size_t i = 0; i < name_count; i++) {
        if (strcmp(names[i], name) == 0) {
            return true;
        }
    }
    return false;
}

bool keystore_delete_unreferenced_hook_keys(struct keystore *store, const char *const *names,
                                            size_t name_count)
{
    struct deletion deletion = {.store = store, .for_hook = true};
    bool ok = begin_deletion(&deletion);
    bool selected_any = false;
    for (size_t i = 0; ok && i < deletion.catalog.count; i++) {
        struct catalog_entry *entry = &deletion.catalog.entries[i];
        const struct reference *references = NULL;
        entry->is_selected = entry->has_part[KEY_PART_MARKER] &&
                             references_find(&deletion.references, &entry->id, &references) == 0 &&
                             contains_name(names, name_count, entry->name);
        selected_any |= entry->is_selected;
    }
    ok = ok && (!selected_any || delete_selected_keys(&deletion));
    end_deletion(&deletion);
    return ok;
}
