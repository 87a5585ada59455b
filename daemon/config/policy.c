#include "config/policy.h"

#include <stdlib.h>

struct access_policy *policy_new(void)
{
    struct access_policy *policy = calloc(1, sizeof *policy);
    if (policy != nullptr) {
        atomic_init(&policy->references, 1);
    }
    return policy;
}

struct access_policy *policy_retain(struct access_policy *policy)
{
    atomic_fetch_add(&policy->references, 1);
    return policy;
}

void policy_release(struct access_policy *policy)
{
    if (policy != nullptr && atomic_fetch_sub(&policy->references, 1) == 1) {
        rule_set_clear(&policy->sections);
        rule_release(policy->default_rule);
        free(policy);
    }
}

struct rule *policy_add_section(struct access_policy *policy, const char *name)
{
    struct rule *rule = rule_new(name);
    bool is_added = rule != nullptr && rule_set_add(&policy->sections, rule);
    rule_release(rule);
    return is_added ? policy->sections.rules[policy->sections.count - 1] : nullptr;
}

struct rule *policy_find_section(const struct access_policy *policy, const char *name)
{
    return rule_set_find(&policy->sections, name);
}

bool policy_has_rules(const struct access_policy *policy)
{
    return policy->default_rule != nullptr || policy->sections.count > 0;
}

unsigned policy_get_all_grants(const struct access_policy *policy, const struct peer *peer)
{
    if (peer->is_operator || (!peer->is_remote && !policy_has_rules(policy))) {
        return MAY_DO_ALL;
    }
    unsigned granted =
        policy->default_rule != nullptr ? rule_grants(policy->default_rule, peer) : 0;
    for (size_t i = 0; i < policy->sections.count; i++) {
        granted |= rule_grants(policy->sections.rules[i], peer);
    }
    return granted;
}
