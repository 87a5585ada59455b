#include "keyring/inventory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <openssl/crypto.h>

#include "algorithm.h"
#include "common/log.h"
#include "common/units.h"

struct load {
    struct inventory *result;
    const struct inventory *old;
    const struct origin **old_files; /* its origins that are in service, by path and then key */
    size_t old_file_count;
    const struct key_source *source;
    struct load_report *report;
    struct key_reader reader;
    size_t skipped; /* files of this source */
    bool out_of_memory;
};

/* `digest` may be NULL. */
static bool add(struct inventory *inventory, struct key *key, const char *path, struct rule *rule,
                uint64_t retires_at, const uint8_t *digest)
{
    if (inventory->count == inventory->capacity) {
        size_t capacity = 2 * inventory->capacity + 16;
        struct origin *origins = reallocarray(inventory->origins, capacity, sizeof *origins);
        if (origins == NULL) {
            return false;
        }
        inventory->origins = origins;
        inventory->capacity = capacity;
    }
    char *copy = strdup(path);
    if (copy == NULL) {
        return false;
    }
    struct origin *origin = &inventory->origins[inventory->count++];
    *origin = (struct origin){
        .key = key_retain(key), .path = copy, .rule = rule_retain(rule), .retires_at = retires_at};
    if (digest != NULL) {
        memcpy(origin->digest, digest, sizeof origin->digest);
    }
    return true;
}

void inventory_clear(struct inventory *inventory)
{
    for (size_t i = 0; i < inventory->count; i++) {
        key_release(inventory->origins[i].key);
        rule_release(inventory->origins[i].rule);
        free(inventory->origins[i].path);
    }
    free(inventory->origins);
    *inventory = (struct inventory){0};
}

static int compare_origins(const void *left, const void *right)
{
    const struct origin *a = left;
    const struct origin *b = right;
    int order = memcmp(a->key->id, b->key->id, KEY_ID_BYTES);
    return order != 0 ? order : strcmp(a->path, b->path);
}

static void sort(struct inventory *inventory)
{
    if (inventory->count > 0) {
        qsort(inventory->origins, inventory->count, sizeof(struct origin), compare_origins);
    }
}

const struct origin *inventory_find(const struct inventory *inventory, const uint8_t *id)
{
    size_t low = 0;
    size_t high = inventory->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (memcmp(inventory->origins[middle].key->id, id, KEY_ID_BYTES) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    bool found =
        low < inventory->count && memcmp(inventory->origins[low].key->id, id, KEY_ID_BYTES) == 0;
    return found ? &inventory->origins[low] : NULL;
}

static bool is_at_or_under(const char *path, const char *place)
{
    size_t length = strlen(place);
    return strncmp(path, place, length) == 0 &&
           (path[length] == '\0' || path[length] == '/' || place[length - 1] == '/');
}

static bool is_first_of_its_file(const struct inventory *inventory, size_t index)
{
    return index == 0 ||
           compare_origins(&inventory->origins[index - 1], &inventory->origins[index]) != 0;
}

/* Each source that reaches the file keeps one origin. Keeping all would multiply them each time. */
static size_t keep_old_keys(struct load *load, const char *refused)
{
    size_t kept = 0;
    for (size_t i = 0; i < load->old->count; i++) {
        const struct origin *old = &load->old->origins[i];
        if (old->retires_at == 0 && is_at_or_under(old->path, refused) &&
            is_first_of_its_file(load->old, i)) {
            load->out_of_memory |=
                !add(load->result, old->key, old->path, load->source->rule, 0, NULL);
            kept++;
        }
    }
    return kept;
}

static int compare_files(const void *left, const void *right)
{
    const struct origin *a = *(const struct origin *const *)left;
    const struct origin *b = *(const struct origin *const *)right;
    int order = strcmp(a->path, b->path);
    return order != 0 ? order : memcmp(&a->key, &b->key, sizeof(struct key *));
}

static void list_old_files(struct load *load)
{
    load->old_files = calloc(load->old->count + 1, sizeof(struct origin *));
    if (load->old_files == NULL) {
        load->out_of_memory = true;
        return;
    }
    for (size_t i = 0; i < load->old->count; i++) {
        if (load->old->origins[i].retires_at == 0) {
            load->old_files[load->old_file_count++] = &load->old->origins[i];
        }
    }
    qsort(load->old_files, load->old_file_count, sizeof(struct origin *), compare_files);
}

/* Returns how many origins the file had, which start at old_files[*first]. */
static size_t find_old_file(const struct load *load, const char *path, size_t *first)
{
    size_t end = load->old_file_count;
    for (*first = 0; *first < end;) {
        size_t middle = *first + (end - *first) / 2;
        if (strcmp(load->old_files[middle]->path, path) < 0) {
            *first = middle + 1;
        } else {
            end = middle;
        }
    }
    while (end < load->old_file_count && strcmp(load->old_files[end]->path, path) == 0) {
        end++;
    }
    return end - *first;
}

static bool held_a_key(const struct load *load, const char *path)
{
    size_t first = 0;
    return find_old_file(load, path, &first) > 0;
}

static bool recall_file(void *context, const char *path, const uint8_t *digest)
{
    struct load *load = context;
    size_t first = 0;
    size_t count = find_old_file(load, path, &first);
    if (count == 0 || algorithm_reads_beside(path, &load->reader.settings)) {
        return false;
    }
    const struct origin **old = load->old_files + first;
    for (size_t i = 0; i < count; i++) {
        if (memcmp(old[i]->digest, digest, FILE_DIGEST_BYTES) != 0 ||
            old[i]->key->attachment != NULL) {
            return false;
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || old[i]->key != old[i - 1]->key) {
            load->out_of_memory |=
                !add(load->result, old[i]->key, path, load->source->rule, 0, digest);
        }
    }
    return true;
}

/* Returns whether they are what they were. Else a key that no restart could open would go unseen.
 */
static bool take_terms(struct reading_terms *terms, const struct reading_terms *old,
                       const struct config *config)
{
    *terms = (struct reading_terms){.allow_small_keys = config->allow_small_keys,
                                    .cooperative = config->cooperative};
    const struct stat *now = &terms->passphrase_file;
    const struct stat *before = &old->passphrase_file;
    if (config->passphrase_file != NULL) {
        stat(config->passphrase_file, &terms->passphrase_file);
    }
    return terms->allow_small_keys == old->allow_small_keys &&
           terms->cooperative == old->cooperative && now->st_ino == before->st_ino &&
           now->st_size == before->st_size && now->st_ctim.tv_sec == before->st_ctim.tv_sec &&
           now->st_ctim.tv_nsec == before->st_ctim.tv_nsec;
}

/* As opposed to being something else for certain, such as a certificate. */
static bool is_garbled(const struct load *load, const char *path)
{
    struct key_reader reader = load->reader;
    reader.skip_other_files = true;
    reader.report = NULL;
    reader.recall = NULL;
    struct key_list list = {0};
    size_t refusals = keys_read(&reader, path, &list);
    key_list_clear(&list);
    return refusals > 0;
}

static void add_problem(struct load_report *report, const char *text)
{
    log_line(LOG_LEVEL_ERROR, "%s", text);
    if (report->problem_count < LOAD_MAX_PROBLEMS) {
        log_escape(report->problems[report->problem_count], LOAD_PROBLEM_SIZE, text);
    }
    report->problem_count++;
}

static void add_unsupported(struct load_report *report, const char *path, const char *cause)
{
    char text[2 * LOAD_PROBLEM_SIZE];
    snprintf(text, sizeof text, "%s: %s", path, cause);
    log_line(LOG_LEVEL_WARNING, "skipped %s", text);
    if (report->unsupported_count++ == 0) {
        log_escape(report->first_unsupported, LOAD_PROBLEM_SIZE, text);
    }
}

static void on_unused_file(void *context, enum key_verdict verdict, const char *path,
                           const char *cause)
{
    struct load *load = context;
    struct load_report *report = load->report;
    /* The reader goes by a garbled file's name, but its past says more. */
    if (verdict != KEY_REFUSED && !(held_a_key(load, path) && is_garbled(load, path))) {
        load->skipped++;
        const char *explanation = algorithm_explain_skip(path, cause, &load->reader.settings);
        if (verdict == KEY_UNSUPPORTED) {
            add_unsupported(report, path, cause);
        } else if (explanation != NULL) {
            log_line(LOG_LEVEL_INFO, "skipped %s: %s", path, explanation);
        }
        return;
    }
    size_t kept = keep_old_keys(load, path);
    char text[2 * LOAD_PROBLEM_SIZE];
    snprintf(text, sizeof text, "%s: %s%s", path, cause,
             kept > 0 ? "; what it held before stays in service" : "");
    add_problem(report, text);

    if (strcmp(path, load->source->path) != 0) {
        return;
    }
    report->named_file_refused = true;
    /* It is likely mistyped, and the family that it means would be lost to its users. */
    if (kept == 0 && load->source->rule != NULL) {
        snprintf(report->error, sizeof report->error, "[family %s]: %.400s: %.400s",
                 load->source->rule->name, path, cause);
    }
}

/* The old object if it is the same key, so that its family is seen to be unchanged. */
static struct key *prefer_old(const struct inventory *old, struct key *key)
{
    const struct origin *origin = inventory_find(old, key->id);
    bool same =
        origin != NULL && origin->key->algorithm == key->algorithm &&
        CRYPTO_memcmp(origin->key->fingerprint, key->fingerprint, sizeof key->fingerprint) == 0;
    return same ? origin->key : key;
}

static void report_idle_section(struct load *load)
{
    char text[2 * LOAD_PROBLEM_SIZE];
    snprintf(text, sizeof text, "[family %s]: %.400s gives no key", load->source->rule->name,
             load->source->path);
    if (load->skipped > 0) {
        add_problem(load->report, text);
    } else {
        log_line(LOG_LEVEL_WARNING, "%s", text);
    }
}

static struct origin_file inspect_file(const char *path, const struct key_source *source)
{
    struct stat status = {};
    bool is_symlink = lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
    if (is_symlink) {
        stat(path, &status);
    }
    return (struct origin_file){.device = status.st_dev,
                                .inode = status.st_ino,
                                .is_required = is_symlink || strcmp(path, source->path) == 0};
}

static void read_source(struct load *load)
{
    struct key_list list = {0};
    size_t before = load->result->count;
    load->skipped = 0;
    keys_read(&load->reader, load->source->path, &list);
    for (size_t i = 0; i < list.count; i++) {
        struct key *key = list.keys[i];
        load->out_of_memory |= !add(load->result, prefer_old(load->old, key), key->path,
                                    load->source->rule, 0, key->file_digest);
    }
    key_list_clear(&list);
    for (size_t i = before; i < load->result->count; i++) {
        struct origin *origin = &load->result->origins[i];
        origin->file = inspect_file(origin->path, load->source);
    }
    if (load->source->rule != NULL && load->result->count == before &&
        load->report->error[0] == '\0') {
        report_idle_section(load);
    }
}

static bool is_first_of_its_key(const struct inventory *inventory, size_t index)
{
    return index == 0 || memcmp(inventory->origins[index - 1].key->id,
                                inventory->origins[index].key->id, KEY_ID_BYTES) != 0;
}

/* A file that is required under one path is required under all. `inventory` must be sorted. */
static void propagate_required_files(struct inventory *inventory)
{
    struct origin *origins = inventory->origins;
    for (size_t i = 0, first = 0; i < inventory->count; i++) {
        first = is_first_of_its_key(inventory, i) ? i : first;
        for (size_t j = first; origins[i].file.is_required && j < inventory->count &&
                               (j == first || !is_first_of_its_key(inventory, j));
             j++) {
            origins[j].file.is_required |= origins[j].file.device == origins[i].file.device &&
                                           origins[j].file.inode == origins[i].file.inode;
        }
    }
}

/* Returns the number of keys. */
static size_t count_added(struct load *load)
{
    size_t keys = 0;
    for (size_t i = 0; i < load->result->count; i++) {
        if (is_first_of_its_key(load->result, i)) {
            const struct origin *old = inventory_find(load->old, load->result->origins[i].key->id);
            load->report->added += old == NULL || old->retires_at != 0;
            keys++;
        }
    }
    return keys;
}

static void retire_missing_keys(struct load *load, uint64_t grace)
{
    uint64_t now = clock_now();
    size_t in_service = load->result->count;
    for (size_t i = 0; i < load->old->count; i++) {
        const struct origin *old = &load->old->origins[i];
        const struct inventory sorted_part = {.origins = load->result->origins,
                                              .count = in_service};
        if (inventory_find(&sorted_part, old->key->id) != NULL) {
            continue;
        }
        load->report->removed += old->retires_at == 0 && is_first_of_its_key(load->old, i);
        bool sooner = old->retires_at != 0 && old->retires_at < now + grace;
        uint64_t retires_at = sooner ? old->retires_at : now + grace;
        if (retires_at > now) {
            load->out_of_memory |= !add(load->result, old->key, old->path, NULL, retires_at, NULL);
        }
    }
}

bool inventory_read(struct inventory *result, const struct inventory *old,
                    const struct config *config, uint64_t grace, struct load_report *report)
{
    struct load load = {
        .result = result,
        .old = old,
        .report = report,
        .reader = {.types = &algorithm_types,
                   .load = algorithm_load,
                   .settings = config_for_keys(config),
                   .passphrase_file = config->passphrase_file,
                   .report = on_unused_file,
                   .context = &load},
    };
    list_old_files(&load);
    load.reader.recall = take_terms(&result->terms, &old->terms, config) ? recall_file : NULL;
    for (size_t i = 0; i < config->source_count; i++) {
        load.source = &config->sources[i];
        read_source(&load);
    }
    free(load.old_files);
    sort(result);
    propagate_required_files(result);
    size_t keys = count_added(&load);
    retire_missing_keys(&load, grace);
    sort(result);

    if (load.out_of_memory) {
        snprintf(report->error, sizeof report->error, "out of memory");
    } else if (keys > config->max_keys) {
        snprintf(report->error, sizeof report->error,
                 "there are %zu keys, and max-keys is %" PRIu64, keys, config->max_keys);
    }
    return report->error[0] == '\0';
}

bool inventory_prune(struct inventory *result, const struct inventory *old)
{
    result->terms = old->terms;
    uint64_t now = clock_now();
    for (size_t i = 0; i < old->count; i++) {
        const struct origin *origin = &old->origins[i];
        if (origin->retires_at != 0 && origin->retires_at <= now) {
            continue;
        }
        if (!add(result, origin->key, origin->path, origin->rule, origin->retires_at,
                 origin->digest)) {
            return false;
        }
        result->origins[result->count - 1].file = origin->file;
    }
    return true;
}

uint64_t inventory_next_retirement(const struct inventory *inventory)
{
    uint64_t next = UINT64_MAX;
    for (size_t i = 0; i < inventory->count; i++) {
        uint64_t retires_at = inventory->origins[i].retires_at;
        if (retires_at != 0 && retires_at < next) {
            next = retires_at;
        }
    }
    return next;
}
