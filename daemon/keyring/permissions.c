#include "keyring/permissions.h"

#include "common/log.h"

/* A section covers every member of each family of which it loads a key. */
[[nodiscard]] static bool assign_sections(struct keyring *keyring)
{
    for (size_t i = 0; i < keyring->inventory.count; i++) {
        const struct origin *origin = &keyring->inventory.origins[i];
        struct keyring_record *record = keyring_find(keyring, origin->key->id)->record;
        for (size_t j = 0; origin->rule != nullptr && j < record->service->family->size; j++) {
            struct keyring_key *member = &record->members[j];
            if (member->origin->retires_at == 0 && !rule_set_add(&member->sections, origin->rule)) {
                return false;
            }
        }
    }
    return true;
}

/* `current` is the config's rule that is called `name`, or NULL. */
[[nodiscard]] static bool add_latest_rule(struct keyring_key *key,
                                          const struct keyring_key *previous, const char *name,
                                          struct rule *current)
{
    struct rule *latest =
        current != nullptr ? current : rule_set_find(&previous->latest_rules, name);
    return latest == nullptr || rule_set_add(&key->latest_rules, latest);
}

[[nodiscard]] static bool assign_retiring_rules(struct keyring_key *key,
                                                const struct keyring_key *previous,
                                                const struct access_policy *policy)
{
    key->policy = policy_retain(previous->policy);
    for (size_t i = 0; i < previous->sections.count; i++) {
        struct rule *section = previous->sections.rules[i];
        struct rule *current = policy_find_section(policy, section->name);
        if (!rule_set_add(&key->sections, section) ||
            !add_latest_rule(key, previous, section->name, current)) {
            return false;
        }
    }
    return key->sections.count > 0 ||
           add_latest_rule(key, previous, DEFAULT_RULE_NAME, policy->default_rule);
}

bool permissions_assign(struct keyring *keyring, const struct keyring *old,
                        const struct config *config)
{
    keyring->policy = policy_retain(config->access);
    for (size_t i = 0; i < keyring->key_count; i++) {
        struct keyring_key *key = &keyring->keys[i];
        if (key->origin->retires_at == 0) {
            key->policy = policy_retain(keyring->policy);
        } else if (!assign_retiring_rules(key, keyring_find(old, key->key->id), keyring->policy)) {
            return false;
        }
    }
    return assign_sections(keyring);
}

/* Root and the daemon's user need not be named in the default rule. */
static unsigned get_default_grants(const struct rule *default_rule, const struct peer *peer)
{
    return peer->is_operator ? default_rule->operations : rule_grants(default_rule, peer);
}

static unsigned get_uncovered_permissions(const struct keyring_key *key, const struct peer *peer)
{
    const struct access_policy *policy = key->policy;
    if (peer->is_remote) {
        return 0;
    }
    unsigned granted = 0;
    if (policy->default_rule != nullptr) {
        granted = get_default_grants(policy->default_rule, peer);
    } else if (peer->is_operator || !policy_has_rules(policy)) {
        granted = MAY_DO_ALL;
    }
    for (size_t i = 0; !peer->is_operator && granted != 0 && i < policy->sections.count; i++) {
        granted &= rule_grants(policy->sections.rules[i], peer);
    }
    const struct rule *latest = rule_set_find(&key->latest_rules, DEFAULT_RULE_NAME);
    return latest != nullptr ? granted & get_default_grants(latest, peer) : granted;
}

static unsigned get_section_permissions(const struct keyring_key *key, const struct peer *peer)
{
    unsigned granted = 0;
    for (size_t i = 0; i < key->sections.count; i++) {
        const struct rule *section = key->sections.rules[i];
        const struct rule *latest = rule_set_find(&key->latest_rules, section->name);
        granted |= rule_grants(section, peer) &
                   (latest != nullptr ? rule_grants(latest, peer) : MAY_DO_ALL);
    }
    return granted;
}

unsigned permissions_get(const struct keyring *keyring, const struct keyring_key *key,
                         const struct peer *peer)
{
    unsigned granted = key->sections.count > 0 ? get_section_permissions(key, peer)
                                               : get_uncovered_permissions(key, peer);
    bool is_retiring = key->origin->retires_at != 0;
    return is_retiring ? granted & policy_get_all_grants(keyring->policy, peer) : granted;
}

/* Returns the first section that withholds something that the default rule grants, or NULL. */
static const struct rule *find_limiting_section(const struct access_policy *policy)
{
    for (size_t i = 0; i < policy->sections.count; i++) {
        if (!rule_includes(policy->sections.rules[i], policy->default_rule)) {
            return policy->sections.rules[i];
        }
    }
    return nullptr;
}

static bool has_default_callers(const struct access_policy *policy)
{
    return policy->default_rule != nullptr && rule_names_callers(policy->default_rule);
}

bool permissions_is_uncovered(const struct keyring_key *key)
{
    return key->sections.count == 0 && policy_has_rules(key->policy) &&
           (!has_default_callers(key->policy) || find_limiting_section(key->policy) != nullptr);
}

/* Returns whether it logged the key. */
static bool log_if_closed(const struct keyring_key *key)
{
    const char *path = key->origin->path;
    for (size_t i = 0; i < key->sections.count; i++) {
        if (!rule_names_callers(key->sections.rules[i])) {
            log_line(LOG_LEVEL_WARNING,
                     "%s: [family %s] names no caller, so it grants this key only to root and the "
                     "daemon's user. Set users, groups or clients; users = * is every local caller",
                     path, key->sections.rules[i]->name);
            return true;
        }
    }
    if (!permissions_is_uncovered(key)) {
        return false;
    }
    if (has_default_callers(key->policy)) {
        log_line(LOG_LEVEL_WARNING,
                 "%s: no section covers this key, so the default rule grants it only as far as "
                 "[family %s] and every other section would. Give it a [family] section",
                 path, find_limiting_section(key->policy)->name);
    } else {
        log_line(
            LOG_LEVEL_WARNING,
            "%s: no section covers this key, so only root and the daemon's user may use it. %s",
            path,
            key->policy->sections.count > 0 ? "Give it a [family] section" : "Set users or groups");
    }
    return true;
}

size_t permissions_log_closed_keys(const struct keyring *keyring, const char **first_path)
{
    size_t count = 0;
    for (size_t i = 0; i < keyring->key_count; i++) {
        const struct keyring_key *key = &keyring->keys[i];
        if (key->origin->retires_at == 0 && log_if_closed(key) && count++ == 0) {
            *first_path = key->origin->path;
        }
    }
    return count;
}
