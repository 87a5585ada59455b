/* Obtains a certificate for a lineage's names on a new RSA key that certbot never reads. */
#ifndef CLI_CERTBOT_ISSUANCE_H
#define CLI_CERTBOT_ISSUANCE_H

#include "cli/certbot/certificate.h"
#include "cli/certbot/lineage.h"
#include "cli/certbot/renewal_config.h"

/* A key with its certificate. The files are in the lineage's request directory. */
struct issuance {
    EVP_PKEY *key;
    struct pem_chain chain;
};

/*
 * Generates the key and runs certbot, between its pre-hooks and post-hooks. If an interrupted run
 * left a certificate that satisfies the request, that one is used, to spare the CA's rate limits.
 * The caller deletes the request directory once it has stored the result. Reports its errors.
 */
[[nodiscard]] bool issue_certificate(struct issuance *issuance, const struct lineage *lineage,
                                     const struct renewal_config *config, unsigned bits,
                                     unsigned prime_count);
void issuance_clear(struct issuance *issuance);

/* Runs the post-hooks if a run was killed after its pre-hooks, which may have stopped a server. */
[[nodiscard]] bool run_pending_post_hooks(const struct lineage *lineage,
                                          const struct renewal_config *config);

/* Atomically replaces the lineage's three-prime key and chain. */
[[nodiscard]] bool store_three_prime_pair(const struct lineage *lineage, const EVP_PKEY *key,
                                          const struct pem_chain *chain);

#endif
