/*
 * Changes to certbot's archive/NAME and live/NAME, for the migration. The caller holds certbot's
 * lock. Each function reports its errors.
 */
#ifndef CLI_CERTBOT_ARCHIVE_H
#define CLI_CERTBOT_ARCHIVE_H

#include "cli/certbot/lineage.h"
#include "cli/certbot/renewal_config.h"

/* Copies the four files of the lineage's request directory into the archive, as its next version.
 */
[[nodiscard]] bool archive_add_version(const struct lineage *lineage,
                                       const struct renewal_config *config);

/*
 * Points the four links of live/NAME at the newest complete version whose key matches its
 * certificate. All four change in one atomic step.
 */
[[nodiscard]] bool archive_link_newest_version(const struct lineage *lineage,
                                               const struct renewal_config *config);

#endif
