/* Runs `certbot certonly --csr` with the settings that `certbot renew` would use for a lineage. */
#ifndef CLI_CERTBOT_CERTONLY_H
#define CLI_CERTBOT_CERTONLY_H

#include "cli/certbot/lineage.h"
#include "cli/certbot/renewal_config.h"

#define REQUEST_FILENAME "request.csr"

/*
 * Submits REQUEST_FILENAME, which lists `names`, from the lineage's request directory. certbot
 * writes cert.pem, chain.pem and fullchain.pem there. Returns true if it exits with status 0.
 */
[[nodiscard]] bool run_certonly(const struct lineage *lineage, const struct renewal_config *config,
                                const struct string_list *names);

#endif
