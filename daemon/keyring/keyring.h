/*
 * The keys in service, ready for requests. A keyring never changes: a reload builds the next one
 * off the loop, and shares with it the service of every family whose members are the same.
 */
#ifndef KEYRING_KEYRING_H
#define KEYRING_KEYRING_H

#include "keyring/inventory.h"
#include "keyring/service.h"

struct keyring_key {
    const struct key *key;
    struct keyring_record *record;
    unsigned member;
    const struct origin *origin; /* the first, if the key is in several files */
    /* The policy under which it is, or last was, in service, and its sections that cover it. */
    struct access_policy *policy;
    struct rule_set sections;
    /* Of a retiring key: those sections, or the default rule, as a config last defined them. */
    struct rule_set latest_rules;
    atomic_bool used_while_retiring; /* the only field that changes once the keyring is in use */
};

/* What one keyring knows of a family. */
struct keyring_record {
    const uint8_t *id;
    struct service *service;
    struct keyring_key *members;
    size_t retiring;
};

struct keyring {
    struct inventory inventory;
    struct keyring_record *records; /* in order of id */
    size_t record_count;
    struct keyring_key *keys; /* family by family */
    size_t key_count;
    size_t retiring;
    const struct keyring_key **table; /* open addressing */
    size_t table_mask;
    struct access_policy *policy; /* the config's */
};

/*
 * Takes the inventory over, and leaves it empty. `old` may be NULL. NULL: no memory, or *error.
 * It must not be used until permissions_assign() has succeeded.
 */
[[nodiscard]] struct keyring *keyring_new(struct inventory *inventory, const struct keyring *old,
                                          const struct service_host *host, const char **error);
void keyring_free(struct keyring *keyring);

[[nodiscard]] const struct keyring_key *keyring_find(const struct keyring *keyring,
                                                     const uint8_t *id);

/* The number of the family's retiring keys that were used after their removal. */
size_t keyring_count_retiring_in_use(const struct keyring_record *record);

/* The index of the first family whose id is not below this one. */
size_t keyring_record_from(const struct keyring *keyring, const uint8_t *id);

/* Accepts a NULL keyring. NULL: it has no such family. */
const struct keyring_record *keyring_find_record(const struct keyring *keyring, const uint8_t *id);

#endif
