/* The operator's certbot hooks, which `certbot certonly --csr` does not run. */
#ifndef CLI_CERTBOT_HOOKS_H
#define CLI_CERTBOT_HOOKS_H

#include "cli/certbot/lineage.h"
#include "cli/certbot/renewal_config.h"

/*
 * Each runs the executables in a subdirectory of renewal-hooks/, and then the command in the
 * renewal file, with the variables that certbot sets. As in certbot, a failed hook is only
 * reported.
 */
void run_pre_hooks(const struct lineage *lineage, const struct renewal_config *config);
void run_post_hooks(const struct lineage *lineage, const struct renewal_config *config,
                    const struct string_list *names, bool renewed);

/* Also reloads the web server that the renewal file names as its installer. */
void run_deploy_hooks(const struct lineage *lineage, const struct renewal_config *config,
                      const struct string_list *names);

#endif
