/*
 * Migrates state of format 1, which has the three-prime key in certbot's lineage, where certbot 4.2
 * and later cannot load it. Its renewal file has "reuse_key = True", and its state directory:
 *
 *   key            the age and hash of the key; deleted last, so it marks an incomplete migration
 *   bits           as in the current format
 *   lent           during a rotation: a link to the new key, in the archive without a certificate
 *   privkey.pem    a link that the renewal file names, during a rotation, in place of live/'s
 *   renewal.saved  the renewal file from before the rotation
 *
 * Every step is idempotent, and each function reports its errors.
 */
#ifndef CLI_CERTBOT_MIGRATION_H
#define CLI_CERTBOT_MIGRATION_H

#include "cli/certbot/lineage.h"
#include "cli/certbot/renewal_config.h"

/* Also true for a lineage that the operator gave a multi-prime key. */
bool is_migration_needed(const struct lineage *lineage);

/*
 * The steps that need no CA: repairs an interrupted rotation, copies the three-prime pair to the
 * state directory, and has certbot generate its own key at its next renewal. Reloads `config`.
 * certbot's lock is held, by the caller or by the certbot that runs it as a hook.
 */
[[nodiscard]] bool detach_lineage(const struct lineage *lineage, struct renewal_config *config);

/* Calls detach_lineage(), gives the lineage a two-prime key, and runs certbot's deploy hooks. */
[[nodiscard]] bool migrate_lineage(const struct lineage *lineage, struct renewal_config *config);

/* In format 1, a change of the lineage's key type ends the enrollment. */
bool is_disabled_by_key_type(const struct lineage *lineage, const struct renewal_config *config);

#endif
