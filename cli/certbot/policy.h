/*
 * When a three-prime certificate is renewed, and when it is served. An enrolled site has two
 * certificates: certbot's own in live/, on an ordinary key, and the three-prime one. certbot's is
 * the fallback, so a failure to renew ours costs CPU time and never causes an outage.
 */
#ifndef CLI_CERTBOT_POLICY_H
#define CLI_CERTBOT_POLICY_H

#include "cli/certbot/certificate.h"
#include "cli/certbot/lineage.h"
#include "cli/certbot/renewal_config.h"

/* True after `certbot renew --no-reuse-key`, which ends the enrollment. */
bool is_disabled_by_certbot(const struct renewal_config *config);

bool is_renewal_due(const struct renewal_config *config, const X509 *three_prime_certificate,
                    const X509 *live_certificate);

/*
 * Reads the chain that the site should serve, and returns the path of its key, which `lineage`
 * owns. Sets *fallback_reason if a three-prime certificate exists and is unusable, and otherwise to
 * NULL. Returns NULL after reporting an error.
 */
[[nodiscard]] const char *select_served_chain(const struct lineage *lineage,
                                              struct pem_chain *chain,
                                              const char **fallback_reason);

#endif
