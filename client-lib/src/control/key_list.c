/* The daemon's keys, grouped in families. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include <openssl/err.h>

#include "blocking.h"
#include "common/allocation.h"
#include "completion.h"
#include "formats/jwk.h"
#include "formats/keyref.h"

struct entry {
    struct batchrsa_key key;
    char thumbprint[JWK_THUMBPRINT_BYTES];
    const char **texts; /* the paths and rules, followed by their characters. May be NULL */
    uint8_t numbers[];  /* all else that key points to */
};

/* A family's place in the list, and whose turn it is. */
struct rota {
    size_t first;
    size_t count;
    atomic_size_t turn;
};

struct batchrsa_keys {
    size_t count;
    struct entry **entries; /* by type, modulus or point, and exponent */
    struct entry **by_id;
    struct rota *families;
};

static void entry_free(struct entry *entry)
{
    free(entry->texts);
    free(entry);
}

void batchrsa_keys_free(batchrsa_keys *keys)
{
    if (keys == NULL) {
        return;
    }
    for (size_t i = 0; i < keys->count; i++) {
        entry_free(keys->entries[i]);
    }
    free(keys->entries);
    free(keys->by_id);
    free(keys->families);
    free(keys);
}

static const uint8_t *keep(uint8_t **room, const uint8_t *bytes, size_t size)
{
    uint8_t *kept = *room;
    *room = mempcpy(kept, bytes, size);
    return kept;
}

static const char *keep_text(uint8_t **room, const void *text, size_t size)
{
    const char *kept = (const char *)*room;
    if (size > 0) {
        keep(room, text, size);
    }
    *(*room)++ = '\0';
    return kept;
}

static bool keep_details(struct entry *entry, const Batchrsa__Details *details)
{
    size_t count = details->n_paths + details->n_rules;
    size_t size = count * sizeof(char *) + 1;
    for (size_t i = 0; i < details->n_paths; i++) {
        size += details->paths[i].len + 1;
    }
    for (size_t i = 0; i < details->n_rules; i++) {
        size += strlen(details->rules[i]) + 1;
    }
    const char **texts = malloc(size);
    if (texts == NULL) {
        return false;
    }
    uint8_t *room = (uint8_t *)(texts + count);
    for (size_t i = 0; i < details->n_paths; i++) {
        texts[i] = keep_text(&room, details->paths[i].data, details->paths[i].len);
    }
    for (size_t i = 0; i < details->n_rules; i++) {
        texts[details->n_paths + i] =
            keep_text(&room, details->rules[i], strlen(details->rules[i]));
    }
    entry->texts = texts;
    entry->key.paths = texts;
    entry->key.path_count = details->n_paths;
    entry->key.rules = texts + details->n_paths;
    entry->key.rule_count = details->n_rules;
    entry->key.last_used = details->last_used;
    entry->key.deletable_path_mask = details->deletable_path_mask;
    return true;
}

static enum batchrsa_error add_key(batchrsa_keys *keys, const Batchrsa__Key *listed)
{
    if (!keyref_knows_type(listed->type)) {
        return BATCHRSA_OK; /* a later daemon's */
    }
    struct keyref ref;
    ERR_set_mark();
    bool parsed = keyref_from_public_der(&ref, listed->public_key.data, listed->public_key.len);
    ERR_pop_to_mark();
    if (!parsed) {
        return BATCHRSA_ERROR_PROTOCOL;
    }
    size_t numbers_size = ref.modulus_size + ref.exponent_size + ref.point_size;
    struct entry *entry = allocate_struct(sizeof *entry + numbers_size, listed->public_key.len, 1);
    if (entry == NULL) {
        return BATCHRSA_ERROR_SYSTEM;
    }
    entry->texts = NULL;
    uint8_t *room = entry->numbers;
    entry->key = (struct batchrsa_key){
        .id = ref.id,
        .bits = ref.bits,
        .modulus_size = ref.modulus_size,
        .exponent_size = ref.exponent_size,
        .uses = (listed->may_sign ? BATCHRSA_USE_SIGN : 0) |
                (listed->may_decrypt ? BATCHRSA_USE_DECRYPT : 0) |
                (listed->may_premaster ? BATCHRSA_USE_PREMASTER : 0),
        .thumbprint = entry->thumbprint,
        .struct_size = sizeof entry->key,
        .uncovered = listed->uncovered,
        .public_key_size = listed->public_key.len,
        .type = ref.type->id,
        .retiring = listed->retiring,
        .point_size = ref.point_size,
    };
    if (listed->pss != NULL) {
        entry->key.pss_only = 1;
        entry->key.pss_hash = (enum batchrsa_hash)listed->pss->hash;
        entry->key.pss_mgf1_hash = (enum batchrsa_hash)listed->pss->mgf1_hash;
        entry->key.pss_min_salt_length = listed->pss->min_salt_length;
    }
    entry->key.modulus = keep(&room, ref.modulus, ref.modulus_size);
    entry->key.exponent = keep(&room, ref.exponent, ref.exponent_size);
    entry->key.point = keep(&room, ref.point, ref.point_size);
    entry->key.public_key = keep(&room, listed->public_key.data, listed->public_key.len);
    keys->entries[keys->count++] = entry;
    bool whole = jwk_thumbprint(&entry->key, entry->thumbprint) &&
                 (listed->details == NULL || keep_details(entry, listed->details));
    return whole ? BATCHRSA_OK : BATCHRSA_ERROR_SYSTEM;
}

static enum batchrsa_error add_page(void *context, const Batchrsa__Response *response,
                                    ProtobufCBinaryData *token)
{
    if (response->result_case != BATCHRSA__RESPONSE__RESULT_KEY_LIST) {
        return BATCHRSA_ERROR_PROTOCOL;
    }
    batchrsa_keys *keys = context;
    const Batchrsa__KeyList *page = response->key_list;
    *token = page->next_page_token;
    struct entry **entries = reallocarray(
        keys->entries, keys->count + page->n_keys + page->n_ec_keys + 1, sizeof(struct entry *));
    if (entries == NULL) {
        return BATCHRSA_ERROR_SYSTEM;
    }
    keys->entries = entries;
    enum batchrsa_error error = BATCHRSA_OK;
    for (size_t i = 0; i < page->n_keys && error == BATCHRSA_OK; i++) {
        error = add_key(keys, page->keys[i]);
    }
    for (size_t i = 0; i < page->n_ec_keys && error == BATCHRSA_OK; i++) {
        error = add_key(keys, page->ec_keys[i]);
    }
    return error;
}

static int compare_numbers(const uint8_t *a, size_t a_size, const uint8_t *b, size_t b_size)
{
    if (a_size != b_size) {
        return a_size < b_size ? -1 : 1;
    }
    return memcmp(a, b, a_size);
}

static int compare_families(const struct batchrsa_key *a, const struct batchrsa_key *b)
{
    if (a->type != b->type) {
        return a->type < b->type ? -1 : 1;
    }
    if (a->point_size > 0) {
        return compare_numbers(a->point, a->point_size, b->point, b->point_size);
    }
    return compare_numbers(a->modulus, a->modulus_size, b->modulus, b->modulus_size);
}

static const struct batchrsa_key *key_of(const void *element)
{
    return &(*(struct entry *const *)element)->key;
}

static int compare_keys(const void *left, const void *right)
{
    const struct batchrsa_key *a = key_of(left);
    const struct batchrsa_key *b = key_of(right);
    int order = compare_families(a, b);
    if (order != 0) {
        return order;
    }
    return compare_numbers(a->exponent, a->exponent_size, b->exponent, b->exponent_size);
}

static int compare_id_with_key(const void *id, const void *element)
{
    return memcmp(id, &key_of(element)->id, sizeof(struct batchrsa_key_id));
}

static int compare_ids(const void *left, const void *right)
{
    return compare_id_with_key(&key_of(left)->id, right);
}

/* A reload between two pages may list a key twice. */
static void sort_and_drop_repeats(batchrsa_keys *keys)
{
    qsort(keys->entries, keys->count, sizeof(struct entry *), compare_keys);
    size_t kept = 0;
    for (size_t i = 0; i < keys->count; i++) {
        if (kept > 0 && compare_keys(&keys->entries[i], &keys->entries[kept - 1]) == 0) {
            entry_free(keys->entries[i]);
        } else {
            keys->entries[kept++] = keys->entries[i];
        }
    }
    keys->count = kept;
}

[[nodiscard]] static bool build_indexes(batchrsa_keys *keys)
{
    keys->by_id = calloc(keys->count + 1, sizeof(struct entry *));
    keys->families = calloc(keys->count + 1, sizeof *keys->families);
    if (keys->by_id == NULL || keys->families == NULL) {
        return false;
    }
    sort_and_drop_repeats(keys);
    size_t family = 0;
    for (size_t i = 0; i < keys->count; i++) {
        struct batchrsa_key *key = &keys->entries[i]->key;
        if (i > 0 && compare_families(key, &keys->entries[i - 1]->key) != 0) {
            family++;
            keys->families[family].first = i;
        }
        key->family = family;
        keys->families[family].count++;
        keys->by_id[i] = keys->entries[i];
    }
    qsort(keys->by_id, keys->count, sizeof(struct entry *), compare_ids);
    return true;
}

enum batchrsa_error batchrsa_select_keys(batchrsa_client *client,
                                         const struct batchrsa_key_id *family_of, unsigned flags,
                                         batchrsa_keys **keys)
{
    struct request_summary summary =
        summarize_operation(family_of != nullptr ? "lookup" : "list keys", family_of);
    if (keys == NULL || (flags & ~(BATCHRSA_SELECT_RETIRING | BATCHRSA_SELECT_DETAILS)) != 0) {
        return client_set_error(client, BATCHRSA_ERROR_ARGUMENT, summary,
                                "keys is NULL, or flags %#x has an unknown bit", flags);
    }
    Batchrsa__ListKeys list = BATCHRSA__LIST_KEYS__INIT;
    list.include_retiring = (flags & BATCHRSA_SELECT_RETIRING) != 0;
    list.details = (flags & BATCHRSA_SELECT_DETAILS) != 0;
    if (family_of != NULL) {
        list.family_of = (ProtobufCBinaryData){sizeof *family_of, (uint8_t *)family_of->bytes};
    }
    Batchrsa__Request request = BATCHRSA__REQUEST__INIT;
    request.operation_case = BATCHRSA__REQUEST__OPERATION_LIST_KEYS;
    request.list_keys = &list;

    *keys = calloc(1, sizeof **keys);
    if (*keys == NULL) {
        return client_set_error(client, BATCHRSA_ERROR_SYSTEM, summary, "calloc: %m");
    }
    enum batchrsa_error error =
        client_read_pages(client, &request, summary, &list.page_token, add_page, *keys);
    if (error == BATCHRSA_OK && !build_indexes(*keys)) {
        error = client_set_error(client, BATCHRSA_ERROR_SYSTEM, summary, "calloc: %m");
    }
    if (error != BATCHRSA_OK) {
        batchrsa_keys_free(*keys);
        *keys = NULL;
    }
    return error;
}

enum batchrsa_error batchrsa_list_keys(batchrsa_client *client, batchrsa_keys **keys)
{
    return batchrsa_select_keys(client, nullptr, 0, keys);
}

size_t batchrsa_keys_count(const batchrsa_keys *keys)
{
    return keys->count;
}

const struct batchrsa_key *batchrsa_keys_at(const batchrsa_keys *keys, size_t index)
{
    return index < keys->count ? &keys->entries[index]->key : NULL;
}

const struct batchrsa_key *batchrsa_keys_find(const batchrsa_keys *keys,
                                              const struct batchrsa_key_id *id)
{
    const void *found =
        bsearch(id, keys->by_id, keys->count, sizeof(struct entry *), compare_id_with_key);
    return found != NULL ? key_of(found) : NULL;
}

const struct batchrsa_key *batchrsa_keys_next(batchrsa_keys *keys,
                                              const struct batchrsa_key_id *member)
{
    const struct batchrsa_key *key = batchrsa_keys_find(keys, member);
    if (key == NULL) {
        return NULL;
    }
    struct rota *family = &keys->families[key->family];
    size_t turn = atomic_fetch_add_explicit(&family->turn, 1, memory_order_relaxed);
    return batchrsa_keys_at(keys, family->first + turn % family->count);
}
