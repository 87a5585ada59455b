#include "keyring/keyring.h"

#include <stdlib.h>
#include <string.h>

size_t keyring_record_from(const struct keyring *keyring, const uint8_t *id)
{
    size_t low = 0;
    size_t high = keyring->record_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (memcmp(keyring->records[middle].id, id, KEY_ID_BYTES) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

const struct keyring_record *keyring_find_record(const struct keyring *keyring, const uint8_t *id)
{
    if (keyring == NULL) {
        return NULL;
    }
    size_t index = keyring_record_from(keyring, id);
    bool found =
        index < keyring->record_count && memcmp(keyring->records[index].id, id, KEY_ID_BYTES) == 0;
    return found ? &keyring->records[index] : NULL;
}

/* An id is a hash already. */
static size_t table_start(const struct keyring *keyring, const uint8_t *id)
{
    size_t start = 0;
    memcpy(&start, id, sizeof start);
    return start & keyring->table_mask;
}

const struct keyring_key *keyring_find(const struct keyring *keyring, const uint8_t *id)
{
    for (size_t at = table_start(keyring, id);; at = (at + 1) & keyring->table_mask) {
        const struct keyring_key *key = keyring->table[at];
        if (key == NULL || memcmp(key->key->id, id, KEY_ID_BYTES) == 0) {
            return key;
        }
    }
}

size_t keyring_count_retiring_in_use(const struct keyring_record *record)
{
    size_t count = 0;
    for (size_t i = 0; record->retiring > 0 && i < record->service->family->size; i++) {
        count += record->members[i].used_while_retiring;
    }
    return count;
}

static void index_members(struct keyring *keyring, struct keyring_record *record,
                          const struct keyring *old)
{
    const struct family *family = record->service->family;
    record->id = family->members[0]->family_id;
    record->members = &keyring->keys[keyring->key_count];
    for (unsigned member = 0; member < family->size; member++) {
        const struct key *key = family->members[member];
        struct keyring_key *entry = &keyring->keys[keyring->key_count++];
        *entry = (struct keyring_key){.key = key,
                                      .record = record,
                                      .member = member,
                                      .origin = inventory_find(&keyring->inventory, key->id)};
        if (entry->origin->retires_at != 0) {
            const struct keyring_key *previous = old != NULL ? keyring_find(old, key->id) : NULL;
            entry->used_while_retiring = previous != NULL && previous->used_while_retiring;
            record->retiring++;
        }

        size_t at = table_start(keyring, key->id);
        while (keyring->table[at] != NULL) {
            at = (at + 1) & keyring->table_mask;
        }
        keyring->table[at] = entry;
    }
    keyring->retiring += record->retiring;
}

static int by_family(const void *a, const void *b)
{
    return memcmp((*(struct key *const *)a)->family_id, (*(struct key *const *)b)->family_id,
                  KEY_ID_BYTES);
}

/* Lists each key once, as its strictest copy, family by family. Returns how many. */
static size_t list_distinct(const struct inventory *inventory, struct key **keys)
{
    size_t count = 0;
    for (size_t i = 0; i < inventory->count; i++) {
        struct key *key = inventory->origins[i].key;
        if (count == 0 || memcmp(keys[count - 1]->id, key->id, KEY_ID_BYTES) != 0) {
            keys[count++] = key;
        } else if (key->strictness > keys[count - 1]->strictness) {
            keys[count - 1] = key;
        }
    }
    qsort(keys, count, sizeof(struct key *), by_family);
    return count;
}

/* A retiring member may have been loaded under other settings. */
static const struct algorithm *algorithm_of(const struct inventory *inventory,
                                            const struct family *family)
{
    size_t member = family->size - 1;
    while (member > 0 && inventory_find(inventory, family->members[member]->id)->retires_at != 0) {
        member--;
    }
    return family->members[member]->algorithm;
}

static bool serve_all(struct keyring *keyring, struct key **keys, const struct keyring *old,
                      const struct service_host *host, const char **error)
{
    size_t count = list_distinct(&keyring->inventory, keys);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && by_family(&keys[first], &keys[end]) == 0) {
            end++;
        }
        struct family *family = family_new(&keys[first], end - first);
        if (family == NULL) {
            return false;
        }
        const struct algorithm *algorithm = algorithm_of(&keyring->inventory, family);
        algorithm->arrange(family);
        const struct keyring_record *before = keyring_find_record(old, keys[first]->family_id);
        struct keyring_record *record = &keyring->records[keyring->record_count++];
        record->service =
            service_for(host, algorithm, family, before != NULL ? before->service : NULL, error);
        if (record->service == NULL) {
            return false;
        }
        index_members(keyring, record, old);
    }
    return true;
}

struct keyring *keyring_new(struct inventory *inventory, const struct keyring *old,
                            const struct service_host *host, const char **error)
{
    struct keyring *keyring = calloc(1, sizeof *keyring);
    if (keyring == NULL) {
        inventory_clear(inventory);
        return NULL;
    }
    keyring->inventory = *inventory;
    *inventory = (struct inventory){0};

    size_t room = keyring->inventory.count + 1; /* calloc() of nothing may give NULL */
    size_t slots = 2;
    while (slots < 2 * room) {
        slots *= 2;
    }
    keyring->table_mask = slots - 1;
    keyring->table = calloc(slots, sizeof(struct keyring_key *));
    keyring->keys = calloc(room, sizeof *keyring->keys);
    keyring->records = calloc(room, sizeof *keyring->records);
    struct key **keys = calloc(room, sizeof(struct key *));
    bool built = keyring->table != NULL && keyring->keys != NULL && keyring->records != NULL &&
                 keys != NULL && serve_all(keyring, keys, old, host, error);
    free(keys);
    if (!built) {
        keyring_free(keyring);
        return NULL;
    }
    return keyring;
}

void keyring_free(struct keyring *keyring)
{
    if (keyring == NULL) {
        return;
    }
    for (size_t i = 0; keyring->records != NULL && i < keyring->record_count; i++) {
        service_release(keyring->records[i].service);
    }
    for (size_t i = 0; keyring->keys != NULL && i < keyring->key_count; i++) {
        policy_release(keyring->keys[i].policy);
        rule_set_clear(&keyring->keys[i].sections);
        rule_set_clear(&keyring->keys[i].latest_rules);
    }
    inventory_clear(&keyring->inventory);
    policy_release(keyring->policy);
    free(keyring->records);
    free(keyring->keys);
    free(keyring->table);
    free(keyring);
}
