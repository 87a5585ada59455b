#include "cli/certbot/migration.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <openssl/pem.h>

#include "cli/certbot/archive.h"
#include "cli/certbot/filesystem.h"
#include "cli/certbot/hooks.h"
#include "cli/certbot/issuance.h"
#include "cli/cli.h"
#include "cli/files.h"

#define MARKER_FILENAME "key"
#define ARCHIVED_KEY_PREFIX "privkey"

static bool has_state_file(const struct lineage *lineage, const char *filename)
{
    char path[PATH_MAX];
    return path_format(path, "%s/%s", lineage->state_directory, filename) && path_exists(path);
}

static bool delete_state_file(const struct lineage *lineage, const char *filename)
{
    char path[PATH_MAX];
    return path_format(path, "%s/%s", lineage->state_directory, filename) && delete_tree(path);
}

/* Returns the size of the key in live/ if it has more than two primes, and otherwise 0. */
static unsigned get_multi_prime_bits(const struct lineage *lineage)
{
    BIO *file = access(lineage->key_path, R_OK) == 0 ? read_file(lineage->key_path) : nullptr;
    EVP_PKEY *key = file != nullptr ? PEM_read_bio_PrivateKey(file, nullptr, nullptr, "") : nullptr;
    unsigned bits = key != nullptr && is_multi_prime_key(key) ? EVP_PKEY_get_bits(key) : 0;
    EVP_PKEY_free(key);
    BIO_free(file);
    return bits;
}

bool is_migration_needed(const struct lineage *lineage)
{
    return has_state_file(lineage, MARKER_FILENAME) || get_multi_prime_bits(lineage) != 0;
}

bool is_disabled_by_key_type(const struct lineage *lineage, const struct renewal_config *config)
{
    return has_state_file(lineage, MARKER_FILENAME) && !path_exists(lineage->bits_path) &&
           !renewal_config_has(config, "key_type", "rsa");
}

/* Deletes the key of an interrupted rotation, unless certbot has used its version number. */
static bool delete_unused_rotation_key(const struct lineage *lineage)
{
    char link_path[PATH_MAX];
    if (!path_format(link_path, "%s/lent", lineage->state_directory)) {
        return false;
    }
    char key_path[PATH_MAX] = {};
    const char *slash =
        readlink(link_path, key_path, sizeof key_path - 1) > 0 ? strrchr(key_path, '/') : nullptr;
    size_t prefix_length = strlen("/" ARCHIVED_KEY_PREFIX);
    if (slash == nullptr || strncmp(slash, "/" ARCHIVED_KEY_PREFIX, prefix_length) != 0) {
        return true;
    }
    char certificate_path[PATH_MAX];
    return path_format(certificate_path, "%.*s/cert%s", (int)(slash - key_path), key_path,
                       slash + prefix_length) &&
           (path_exists(certificate_path) || delete_tree(key_path));
}

static bool repair_rotation(const struct lineage *lineage, struct renewal_config *config)
{
    const char *key_link = renewal_config_get(config, TOP_SECTION, "privkey");
    char *link_suffix = cli_text("/batchrsa/%s/privkey.pem", lineage->name);
    bool is_redirected = key_link != nullptr && strstr(key_link, link_suffix) != nullptr;
    free(link_suffix);
    return archive_link_newest_version(lineage, config) &&
           (!is_redirected ||
            renewal_config_replace(config, TOP_SECTION, "privkey", lineage->key_path)) &&
           delete_unused_rotation_key(lineage) && delete_state_file(lineage, "lent") &&
           delete_state_file(lineage, "privkey.pem") &&
           delete_state_file(lineage, "previous_privkey.pem") &&
           delete_state_file(lineage, "renewal.saved") && delete_state_file(lineage, "next");
}

/* The site keeps serving this pair until it has a new three-prime certificate. */
static bool copy_three_prime_pair(const struct lineage *lineage)
{
    if (get_multi_prime_bits(lineage) == 0 || path_exists(lineage->current_path)) {
        return true;
    }
    struct pem_chain chain;
    EVP_PKEY *key = pem_chain_read(&chain, lineage->chain_path)
                        ? read_matching_key(lineage->key_path, &chain)
                        : nullptr;
    bool ok = key != nullptr && store_three_prime_pair(lineage, key, &chain);
    EVP_PKEY_free(key);
    pem_chain_clear(&chain);
    return ok;
}

bool detach_lineage(const struct lineage *lineage, struct renewal_config *config)
{
    renewal_config_clear(config);
    return renewal_config_read(config, lineage->renewal_path) && repair_rotation(lineage, config) &&
           copy_three_prime_pair(lineage) &&
           (!renewal_config_has(config, "reuse_key", "True") ||
            renewal_config_replace(config, PARAMETER_SECTION, "reuse_key", nullptr));
}

/* `certbot renew` would replace the four links one at a time, so a crash could mismatch them. */
static bool replace_lineage_key(const struct lineage *lineage, const struct renewal_config *config,
                                unsigned bits)
{
    struct issuance issuance;
    if (!issue_certificate(&issuance, lineage, config, bits, 2)) {
        return false;
    }
    issuance_clear(&issuance);
    int lock = lock_certbot(lineage);
    if (lock < 0) {
        return false;
    }
    bool ok = archive_add_version(lineage, config) && archive_link_newest_version(lineage, config);
    unlock_certbot(lineage, lock);
    return ok;
}

bool migrate_lineage(const struct lineage *lineage, struct renewal_config *config)
{
    int lock = lock_certbot(lineage);
    if (lock < 0) {
        return false;
    }
    bool ok = detach_lineage(lineage, config);
    unlock_certbot(lineage, lock);

    unsigned bits = get_multi_prime_bits(lineage);
    struct pem_chain live;
    if (!ok || (bits != 0 && !replace_lineage_key(lineage, config, bits)) ||
        !pem_chain_read(&live, lineage->chain_path)) {
        return false;
    }
    struct string_list names = {};
    get_certificate_names(live.leaf, &names);
    run_deploy_hooks(lineage, config, &names);
    string_list_clear(&names);
    pem_chain_clear(&live);
    return delete_tree(lineage->request_directory) && delete_state_file(lineage, MARKER_FILENAME);
}
