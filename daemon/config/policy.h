/* All access rules of one config. A retiring key keeps the policy under which it was in service. */
#ifndef CONFIG_POLICY_H
#define CONFIG_POLICY_H

#include "config/access.h"

/* No section can have this name. */
#define DEFAULT_RULE_NAME ""

/* It never changes once the config is read. */
struct access_policy {
    atomic_uint references;
    struct rule_set sections;
    struct rule *default_rule; /* the rule above the first section, or NULL */
};

/* Returns a policy with no rules, or NULL if memory is short. */
[[nodiscard]] struct access_policy *policy_new(void);
struct access_policy *policy_retain(struct access_policy *policy);
/* Accepts NULL. */
void policy_release(struct access_policy *policy);

/* Both return NULL on failure. */
[[nodiscard]] struct rule *policy_add_section(struct access_policy *policy, const char *name);
[[nodiscard]] struct rule *policy_find_section(const struct access_policy *policy,
                                               const char *name);

bool policy_has_rules(const struct access_policy *policy);

/* Returns the MAY_ bits of the operations that the policy can grant `peer` for any key. */
unsigned policy_get_all_grants(const struct access_policy *policy, const struct peer *peer);

#endif
