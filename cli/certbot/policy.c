#include "cli/certbot/policy.h"

#include <sys/stat.h>
#include <time.h>

#include "cli/files.h"

/*
 * Parts of a certificate's lifetime. certbot renews its own by 2/3, and ours follows that, so
 * RENEWAL_LIFETIME is reached only if certbot has not.
 */
static constexpr double RENEWAL_LIFETIME = 3.0 / 4;
static constexpr double FALLBACK_LIFETIME = 7.0 / 8;
static constexpr time_t MAX_SECONDS_BETWEEN_RUNS = 2 * 24 * 3600;

bool is_disabled_by_certbot(const struct renewal_config *config)
{
    return renewal_config_has(config, "reuse_key", "False");
}

bool is_renewal_due(const struct renewal_config *config, const X509 *three_prime_certificate,
                    const X509 *live_certificate)
{
    /* Following certbot also covers a revocation by the CA, and its renewal information (ARI). */
    return is_issued_after(live_certificate, three_prime_certificate) ||
           !have_same_names(live_certificate, three_prime_certificate) ||
           (get_elapsed_lifetime(three_prime_certificate) >= RENEWAL_LIFETIME &&
            !renewal_config_has(config, "autorenew", "False"));
}

static bool is_timer_running(const struct lineage *lineage)
{
    struct stat status;
    return stat(lineage->last_run_path, &status) == 0 &&
           time(nullptr) - status.st_mtime <= MAX_SECONDS_BETWEEN_RUNS;
}

static const char *get_fallback_reason(const struct lineage *lineage,
                                       const X509 *three_prime_certificate,
                                       const X509 *live_certificate)
{
    if (!have_same_names(live_certificate, three_prime_certificate)) {
        return "the three-prime certificate has other names";
    }
    if (ASN1_TIME_compare(X509_get0_notAfter(live_certificate),
                          X509_get0_notAfter(three_prime_certificate)) <= 0) {
        return nullptr;
    }
    if (get_elapsed_lifetime(three_prime_certificate) >= FALLBACK_LIFETIME) {
        return "the three-prime certificate is about to expire";
    }
    /* Without the timer, nothing may run again before the three-prime certificate expires. */
    return is_timer_running(lineage) ? nullptr : "batchrsa-certbot.timer has not run for 2 days";
}

static bool has_three_prime_certificate(const struct lineage *lineage)
{
    if (!path_exists(lineage->current_path) || !path_exists(lineage->renewal_path)) {
        return false;
    }
    struct renewal_config config;
    bool disabled =
        renewal_config_read(&config, lineage->renewal_path) && is_disabled_by_certbot(&config);
    renewal_config_clear(&config);
    return !disabled;
}

const char *select_served_chain(const struct lineage *lineage, struct pem_chain *chain,
                                const char **fallback_reason)
{
    *fallback_reason = nullptr;
    if (!pem_chain_read(chain, lineage->chain_path)) {
        return nullptr;
    }
    if (!has_three_prime_certificate(lineage)) {
        return lineage->key_path;
    }
    struct pem_chain three_prime_chain;
    *fallback_reason = pem_chain_read(&three_prime_chain, lineage->current_path)
                           ? get_fallback_reason(lineage, three_prime_chain.leaf, chain->leaf)
                           : "the three-prime certificate is unreadable";
    if (*fallback_reason != nullptr) {
        pem_chain_clear(&three_prime_chain);
        return lineage->key_path;
    }
    pem_chain_clear(chain);
    *chain = three_prime_chain;
    return lineage->current_path;
}
