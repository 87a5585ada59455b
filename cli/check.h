/* The test that `batchrsa check` applies to each key. Each function reports its errors. */
#ifndef CLI_CHECK_H
#define CLI_CHECK_H

#include "cli/remote.h"

struct check_settings {
    struct remote remote;
    bool must_sign; /* fail for a key that may only decrypt */
    bool quiet;     /* print nothing on success */
};

/* Sets the effective user and the groups. `group_name` may be NULL, for the user's own. */
[[nodiscard]] bool check_switch_user(const char *user, const char *group_name);

/* Uses the key in the daemon and verifies the result. `path` names the key in messages. */
[[nodiscard]] bool check_key(const struct check_settings *settings, const char *path,
                             const struct keyref *ref);

#endif
