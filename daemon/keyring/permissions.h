/*
 * Who may use which key.
 *
 * For a key in service, the result is a function of the config and of the sections whose files hold
 * a key of its family. No history enters it, so a reload and a restart agree:
 *
 * - With no rule in the config, every local caller may do everything.
 * - A family that sections cover gets the union of what they grant.
 * - Any other family may have dropped out of any section by accident. It gets the intersection of
 *   what the default rule and every section grant, except for root and the daemon's user.
 *
 * A retiring key gets what it had when it was last in service, less what has been revoked since.
 */
#ifndef KEYRING_PERMISSIONS_H
#define KEYRING_PERMISSIONS_H

#include "keyring/keyring.h"

/* For a new keyring. `old` may be NULL. False: no memory. */
[[nodiscard]] bool permissions_assign(struct keyring *keyring, const struct keyring *old,
                                      const struct config *config);

/* Returns the MAY_ bits of the operations that `peer` may perform with `key`. */
unsigned permissions_get(const struct keyring *keyring, const struct keyring_key *key,
                         const struct peer *peer);

/* Whether no section covers the key, and the default rule does not apply to it in full. */
bool permissions_is_uncovered(const struct keyring_key *key);

/*
 * Logs each key in service that fewer callers may use than the config appears to say. Returns their
 * number, and sets `first_path` if there are any.
 */
size_t permissions_log_closed_keys(const struct keyring *keyring, const char **first_path);

#endif
