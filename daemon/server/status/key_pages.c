#include "server/status/key_pages.h"

#include <limits.h>
#include <string.h>

#include "keyring/permissions.h"
#include "server/requests/key_access.h"
#include "server/requests/response.h"
#include "server/state.h"

enum {
    PAGE_KEYS = 48,
    PAGE_BYTES = FRAME_MAX_BODY - 256, /* the rest is for the token and the envelope */
    ENTRY_OVERHEAD = 4,
    MOST_PATHS = 3, /* of PATH_MAX bytes each, so that a key always fits a page */
    MOST_RULES = 6,
};

/* The ids of the next key's family and of that key. So a token outlasts a reload. */
struct token {
    uint8_t family[KEY_ID_BYTES];
    uint8_t key[KEY_ID_BYTES];
};

struct listed_key {
    Batchrsa__Key wire;
    Batchrsa__PssLimits limits;
    Batchrsa__Details details;
    ProtobufCBinaryData paths[MOST_PATHS];
    char *rules[MOST_RULES];
};

struct page {
    Batchrsa__KeyList list;
    struct listed_key keys[PAGE_KEYS];
    Batchrsa__Key *rsa_pointers[PAGE_KEYS];
    Batchrsa__Key *ec_pointers[PAGE_KEYS];
    bool with_details;
    struct token token;
    size_t bytes;
};

static void add_details(struct listed_key *listed, const struct keyring *keyring,
                        const struct keyring_key *entry)
{
    const struct inventory *inventory = &keyring->inventory;
    Batchrsa__Details *details = &listed->details;
    batchrsa__details__init(details);
    details->paths = listed->paths;
    details->rules = listed->rules;
    details->last_used = entry->record->service->history->last_used;
    const struct origin *end = inventory->origins + inventory->count;
    bool has_required_file = false;
    for (const struct origin *at = entry->origin;
         at < end && memcmp(at->key->id, entry->key->id, KEY_ID_BYTES) == 0; at++) {
        if (details->n_paths < MOST_PATHS &&
            (at == entry->origin || strcmp(at->path, at[-1].path) != 0)) {
            details->deletable_path_mask |= (uint32_t)!at->file.is_required << details->n_paths;
            listed->paths[details->n_paths++] =
                (ProtobufCBinaryData){strnlen(at->path, PATH_MAX), (uint8_t *)at->path};
        }
        has_required_file |= at->file.is_required;
    }
    details->deletable_path_mask |= (uint32_t)!has_required_file << details->n_paths;
    const struct rule_set *sections = &entry->sections;
    for (size_t i = 0; i < sections->count && i < MOST_RULES; i++) {
        listed->rules[details->n_rules++] = sections->rules[i]->summary;
    }
    if (sections->count == 0 && entry->policy->default_rule != NULL) {
        listed->rules[details->n_rules++] = entry->policy->default_rule->summary;
    }
    listed->wire.details = details;
}

/* False: the page is full. */
static bool add_key(struct page *page, const struct keyring *keyring,
                    const struct keyring_key *entry, unsigned grants)
{
    size_t count = page->list.n_keys + page->list.n_ec_keys;
    if (count == PAGE_KEYS) {
        return false;
    }
    const struct key *key = entry->key;
    struct listed_key *listed = &page->keys[count];
    Batchrsa__Key *wire = &listed->wire;
    batchrsa__key__init(wire);
    wire->id = (ProtobufCBinaryData){KEY_ID_BYTES, (uint8_t *)key->id};
    wire->family = (ProtobufCBinaryData){KEY_ID_BYTES, (uint8_t *)key->family_id};
    wire->public_key = (ProtobufCBinaryData){key->public_key_size, key->public_key};
    wire->bits = key->bits;
    wire->retiring = entry->origin->retires_at != 0;
    wire->uncovered = permissions_is_uncovered(entry);
    wire->may_sign = (grants & MAY_SIGN) != 0;
    wire->may_decrypt = (grants & MAY_DECRYPT) != 0;
    wire->may_premaster = (grants & MAY_PREMASTER) != 0;
    key->algorithm->describe_key(key, wire, &listed->limits);
    if (page->with_details) {
        add_details(listed, keyring, entry);
    }

    page->bytes += batchrsa__key__get_packed_size(wire) + ENTRY_OVERHEAD;
    if (page->bytes > PAGE_BYTES) {
        return false;
    }
    if (wire->type == BATCHRSA__KEY_TYPE__KEY_TYPE_RSA) {
        page->rsa_pointers[page->list.n_keys++] = wire;
    } else {
        page->ec_pointers[page->list.n_ec_keys++] = wire;
    }
    return true;
}

/* Operators load keys for others, and must be able to ask whether one has arrived. */
static bool sees_any_family(const struct connection *connection, const Batchrsa__ListKeys *query)
{
    return connection->peer.is_operator && query->family_of.len == KEY_ID_BYTES;
}

/* The keyring's keys lie family by family, so a page is a run of them. */
static void fill(struct page *page, const struct keyring_key *first, const struct keyring_key *end,
                 const struct connection *connection, const Batchrsa__ListKeys *query)
{
    for (const struct keyring_key *entry = first; entry < end; entry++) {
        unsigned grants = key_access_get_permissions(connection, entry);
        bool hidden = grants == 0 && !page->with_details && !sees_any_family(connection, query);
        if (hidden || (entry->origin->retires_at != 0 && !query->include_retiring)) {
            continue;
        }
        if (!add_key(page, server_of(connection)->keyring, entry, grants)) {
            memcpy(page->token.family, entry->record->id, KEY_ID_BYTES);
            memcpy(page->token.key, entry->key->id, KEY_ID_BYTES);
            page->list.next_page_token =
                (ProtobufCBinaryData){sizeof page->token, (uint8_t *)&page->token};
            return;
        }
    }
}

/* If the token's key has gone, its family is listed again from the start. */
static const struct keyring_key *resume_at(const struct connection *connection,
                                           const struct token *token)
{
    const struct keyring *keyring = server_of(connection)->keyring;
    const struct keyring_key *entry = keyring_find(keyring, token->key);
    if (entry != NULL &&
        (connection->peer.is_operator || key_access_get_permissions(connection, entry) != 0)) {
        return entry;
    }
    size_t record = keyring_record_from(keyring, token->family);
    return record < keyring->record_count ? keyring->records[record].members
                                          : keyring->keys + keyring->key_count;
}

static bool make_page(struct page *page, struct connection *connection,
                      const Batchrsa__ListKeys *query, struct request_error *error)
{
    const struct keyring *keyring = server_of(connection)->keyring;
    const struct keyring_key *first = keyring->keys;
    const struct keyring_key *end = keyring->keys + keyring->key_count;
    if (query->details && !connection->peer.is_operator) {
        return request_error_set(error, ERROR_CODE(NOT_PERMITTED),
                                 "only root and the daemon's user may see the keys' details");
    }
    page->with_details = query->details;
    if (query->family_of.len > 0) {
        const struct keyring_key *entry = sees_any_family(connection, query)
                                              ? keyring_find(keyring, query->family_of.data)
                                              : NULL;
        if (entry == NULL) {
            entry = key_access_find(connection, query->family_of, "listing a family", error);
        }
        if (entry == NULL) {
            return false;
        }
        first = entry->record->members;
        end = first + entry->record->service->family->size;
    }
    if (query->page_token.len == sizeof(struct token)) {
        const struct keyring_key *resumed =
            resume_at(connection, (const struct token *)query->page_token.data);
        first = resumed > first ? resumed : first;
    } else if (query->page_token.len > 0) {
        return request_error_set(error, ERROR_CODE(INVALID_ARGUMENT),
                                 "page_token has %zu bytes, expected %zu", query->page_token.len,
                                 sizeof(struct token));
    }
    fill(page, first, end, connection, query);
    return true;
}

void key_pages_answer(struct connection *connection, const Batchrsa__Request *request)
{
    struct page page = {.list = BATCHRSA__KEY_LIST__INIT};
    page.list.keys = page.rsa_pointers;
    page.list.ec_keys = page.ec_pointers;
    connection_count_listing(connection);
    struct request_error error;
    if (!make_page(&page, connection, request->list_keys, &error)) {
        response_send_error(connection, request->id, &error);
    } else {
        Batchrsa__Response response = BATCHRSA__RESPONSE__INIT;
        response.result_case = BATCHRSA__RESPONSE__RESULT_KEY_LIST;
        response.key_list = &page.list;
        response_send(connection, request->id, &response);
    }
}
