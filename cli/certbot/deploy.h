/*
 * Deploys lineages to nginx. A site file only ever names a key that has signed for nginx's workers,
 * so a run may be killed at any point. Each function reports its errors.
 */
#ifndef CLI_CERTBOT_DEPLOY_H
#define CLI_CERTBOT_DEPLOY_H

#include "cli/certbot/string_list.h"

/*
 * With `catch_up`, skips sites that have no site file or an up-to-date one. Each step covers all
 * sites, since a reload costs the same for one as for all. One failure does not stop the others.
 */
[[nodiscard]] bool deploy_lineages(const struct string_list *paths, bool catch_up);

[[nodiscard]] bool catch_up_all_sites(void);

#endif
