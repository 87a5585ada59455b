/* batchrsa three-primes: keeps a certificate on a multi-prime RSA key beside certbot's own. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "cli/certbot/deploy.h"
#include "cli/certbot/filesystem.h"
#include "cli/certbot/issuance.h"
#include "cli/certbot/migration.h"
#include "cli/certbot/policy.h"
#include "cli/certbot/process.h"
#include "cli/certbot/site_directory.h"
#include "cli/cli.h"
#include "cli/files.h"
#include "rsa/key/parts.h"

static const char help[] =
    "Usage: batchrsa three-primes [OPTION]... LINEAGE...\n"
    "Obtain a certificate for each certbot lineage, such as /etc/letsencrypt/live/example.com,\n"
    "on a new RSA key of three primes (four from 4096 bits), and deploy it to nginx. certbot\n"
    "keeps its own key and certificate. batchrsa-certbot.timer renews the three-prime one.\n"
    "\n"
    "  --bits N    2048, 3072 or 4096. Default: the size of the current RSA key, or 2048\n"
    "  --due       only renew certificates that are due, and resume interrupted runs. Without\n"
    "              LINEAGE: for all sites, and also update site files that are out of date\n"
    "  --disable   serve certbot's own certificate again\n";

enum action {
    ACTION_ENROLL,
    ACTION_RENEW_DUE,
    ACTION_DISABLE,
};

struct options {
    enum action action;
    unsigned bits;  /* 0 selects the default */
    bool all_sites; /* the operator named no lineage */
};

enum {
    FOUR_PRIME_BITS = 4096,
};

/* Returns the size of the certificate's RSA key, or 0. */
static unsigned read_rsa_bits(const char *chain_path)
{
    struct pem_chain chain = {};
    unsigned bits = 0;
    if (path_exists(chain_path) && pem_chain_read(&chain, chain_path) &&
        EVP_PKEY_is_a(X509_get0_pubkey(chain.leaf), "RSA")) {
        bits = EVP_PKEY_get_bits(X509_get0_pubkey(chain.leaf));
    }
    pem_chain_clear(&chain);
    return bits;
}

static unsigned get_key_bits(const struct lineage *lineage)
{
    char line[16] = {};
    BIO *file = path_exists(lineage->bits_path) ? read_file(lineage->bits_path) : nullptr;
    unsigned long bits =
        file != nullptr && BIO_gets(file, line, sizeof line) > 0 ? strtoul(line, nullptr, 10) : 0;
    BIO_free(file);
    if (bits == 0) {
        bits = read_rsa_bits(lineage->current_path);
    }
    if (bits == 0) {
        bits = read_rsa_bits(lineage->chain_path);
    }
    return bits >= KEY_MIN_BITS && bits <= KEY_MAX_BITS ? bits : KEY_MIN_BITS;
}

static bool needs_certificate(const struct lineage *lineage, const struct renewal_config *config)
{
    if (path_exists(lineage->bits_path) || !path_exists(lineage->current_path)) {
        return true;
    }
    struct pem_chain current = {};
    struct pem_chain live = {};
    bool due = !pem_chain_read(&current, lineage->current_path) ||
               !pem_chain_read(&live, lineage->chain_path) ||
               is_renewal_due(config, current.leaf, live.leaf);
    pem_chain_clear(&current);
    pem_chain_clear(&live);
    return due;
}

static bool renew_certificate(const struct lineage *lineage, const struct renewal_config *config)
{
    unsigned bits = get_key_bits(lineage);
    unsigned prime_count = bits < FOUR_PRIME_BITS ? 3 : 4;
    struct issuance issuance;
    bool ok = issue_certificate(&issuance, lineage, config, bits, prime_count) &&
              store_three_prime_pair(lineage, issuance.key, &issuance.chain) &&
              delete_tree(lineage->bits_path);
    issuance_clear(&issuance);
    if (ok) {
        cli_print("%s: new certificate on a key of %u bits and %u primes", lineage->name, bits,
                  prime_count);
    }
    return ok;
}

/* The rename makes this atomic: a partly deleted state directory would still be an enrollment. */
static bool delete_state(const struct lineage *lineage)
{
    char path[PATH_MAX];
    if (!path_format(path, "%s/batchrsa/.deleted", lineage->config_directory) ||
        !delete_tree(path)) {
        return false;
    }
    if (rename(lineage->state_directory, path) != 0) {
        cli_warn("cannot delete %s: %s", lineage->state_directory, strerror(errno));
        return false;
    }
    return delete_tree(path);
}

/* A run that was killed just before a rename leaves a temporary file, which may hold a key. */
static bool delete_temporary_files(const struct lineage *lineage)
{
    struct string_list filenames = {};
    bool ok = string_list_read_directory(&filenames, lineage->state_directory);
    for (size_t i = 0; ok && i < filenames.count; i++) {
        char path[PATH_MAX];
        ok = strncmp(filenames.items[i], TEMPORARY_PREFIX, strlen(TEMPORARY_PREFIX)) != 0 ||
             (path_format(path, "%s/%s", lineage->state_directory, filenames.items[i]) &&
              delete_tree(path));
    }
    string_list_clear(&filenames);
    return ok;
}

static bool update_enrolled(const struct lineage *lineage, struct renewal_config *config,
                            bool disable)
{
    bool has_other_key_type = is_disabled_by_key_type(lineage, config);
    disable |= has_other_key_type || is_disabled_by_certbot(config);
    if (!delete_temporary_files(lineage) || !write_state_file(lineage->last_run_path, "") ||
        !run_pending_post_hooks(lineage, config) ||
        (!has_other_key_type && is_migration_needed(lineage) &&
         !migrate_lineage(lineage, config))) {
        return false;
    }
    if (!disable) {
        return (!needs_certificate(lineage, config) || renew_certificate(lineage, config)) &&
               delete_tree(lineage->request_directory);
    }
    bool ok = delete_state(lineage);
    if (ok) {
        cli_print("%s: three primes disabled", lineage->name);
    }
    return ok;
}

/* Removes the record of an earlier --no-reuse-key, which would end the enrollment at once. */
static bool clear_disabling_option(const struct lineage *lineage, struct renewal_config *config)
{
    if (!is_disabled_by_certbot(config)) {
        return true;
    }
    int lock = lock_certbot(lineage);
    if (lock < 0) {
        return false;
    }
    renewal_config_clear(config);
    bool ok = renewal_config_read(config, lineage->renewal_path) &&
              renewal_config_replace(config, PARAMETER_SECTION, "reuse_key", nullptr);
    unlock_certbot(lineage, lock);
    return ok;
}

static bool enroll_lineage(const struct lineage *lineage, struct renewal_config *config,
                           unsigned bits)
{
    bool was_enrolled = path_exists(lineage->state_directory);
    char text[16];
    snprintf(text, sizeof text, "%u\n", bits != 0 ? bits : get_key_bits(lineage));
    /* The operator may be replacing a leaked key, so no earlier request is resumed. */
    bool ok = clear_disabling_option(lineage, config) &&
              folder_make(lineage->state_directory, 0700) &&
              delete_tree(lineage->request_directory) &&
              write_state_file(lineage->bits_path, text) && update_enrolled(lineage, config, false);
    if (!ok && !was_enrolled && path_exists(lineage->state_directory) &&
        !path_exists(lineage->current_path) && delete_state(lineage)) {
        cli_warn("%s: not enrolled; the site is unchanged", lineage->name);
    }
    return ok;
}

/* Serializes this subcommand's runs. Returns a descriptor, or -1. */
static int lock_state(const struct lineage *lineage)
{
    char *path = cli_text("%s/.batchrsa.lock", lineage->config_directory);
    int descriptor = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (descriptor < 0 || flock(descriptor, LOCK_EX) != 0) {
        cli_warn("cannot lock %s: %s", path, strerror(errno));
        if (descriptor >= 0) {
            close(descriptor);
        }
        descriptor = -1;
    }
    free(path);
    return descriptor;
}

static bool process_lineage(const struct lineage *lineage, const struct options *options)
{
    int lock = lock_state(lineage);
    if (lock < 0) {
        return false;
    }
    struct renewal_config config;
    bool ok = renewal_config_read(&config, lineage->renewal_path);
    if (ok && options->action == ACTION_ENROLL) {
        ok = enroll_lineage(lineage, &config, options->bits);
    } else if (ok && path_exists(lineage->state_directory)) {
        ok = update_enrolled(lineage, &config, options->action == ACTION_DISABLE);
    }
    renewal_config_clear(&config);
    close(lock);
    return ok;
}

/*
 * A site may have been deployed from an unprivileged user's directory. That user can forge an
 * enrollment there, and its renewal file names commands that this process would run as root.
 */
static bool is_config_trusted(const struct lineage *lineage)
{
    return strcmp(lineage->config_directory, DEFAULT_CONFIG_DIRECTORY) == 0 ||
           check_config_directory_owner(lineage);
}

/* Appends the lineages that it processed to `processed`. One failure does not stop the others. */
static bool process_lineages(const struct string_list *paths, const struct options *options,
                             struct string_list *processed)
{
    bool ok = true;
    for (size_t i = 0; i < paths->count; i++) {
        struct lineage lineage;
        if (!lineage_init(&lineage, paths->items[i])) {
            ok = false;
            continue;
        }
        bool is_in_live = is_in_live_directory(&lineage);
        bool is_enrolled = is_in_live && path_exists(lineage.state_directory);
        bool has_config = is_in_live && path_exists(lineage.renewal_path);
        bool is_selected = has_config && (is_enrolled || options->action != ACTION_RENEW_DUE);
        if (options->action == ACTION_DISABLE && is_enrolled && !has_config) {
            ok &= delete_state(&lineage);
        } else if (options->action != ACTION_RENEW_DUE && !has_config) {
            cli_warn("%s is not a certbot lineage: expected CONFIG/live/%s and "
                     "CONFIG/renewal/%s.conf",
                     lineage.directory, lineage.name, lineage.name);
            ok = false;
        } else if (is_selected && options->all_sites && !is_config_trusted(&lineage)) {
            ok = false;
        } else if (is_selected) {
            bool succeeded = process_lineage(&lineage, options);
            if (succeeded && options->action == ACTION_ENROLL && !has_site_file(lineage.name)) {
                cli_print("%s: not deployed; run batchrsa certbot-hook %s", lineage.name,
                          lineage.directory);
            }
            ok &= succeeded;
            string_list_append(processed, cli_text("%s", lineage.directory));
        }
        lineage_clear(&lineage);
    }
    return ok;
}

/* Appends the default config directory's enrolled lineages that `paths` does not have. */
static bool append_enrolled_lineages(struct string_list *paths)
{
    struct string_list names = {};
    bool ok = string_list_read_directory(&names, DEFAULT_CONFIG_DIRECTORY "/batchrsa");
    for (size_t i = 0; i < names.count; i++) {
        char *path = cli_text(DEFAULT_LIVE_DIRECTORY "/%s", names.items[i]);
        if (names.items[i][0] != '.' && !string_list_contains(paths, path)) {
            string_list_append(paths, path);
        } else {
            free(path);
        }
    }
    string_list_clear(&names);
    return ok;
}

/* State of format 1 includes a link to this subcommand among certbot's deploy hooks. */
static bool run_as_deploy_hook(const char *path)
{
    struct lineage lineage;
    struct renewal_config config = {};
    bool ok = lineage_init(&lineage, path) &&
              (!path_exists(lineage.state_directory) || !is_migration_needed(&lineage) ||
               detach_lineage(&lineage, &config));
    renewal_config_clear(&config);
    lineage_clear(&lineage);
    return ok;
}

static struct options parse_options(int argc, char **argv)
{
    static const struct option long_options[] = {
        {"bits", required_argument, nullptr, 'b'},
        {"due", no_argument, nullptr, 'u'},
        {"disable", no_argument, nullptr, 'd'},
        {},
    };
    struct options options = {};
    for (int option; (option = cli_option(argc, argv, long_options, help)) != -1;) {
        if (options.action != ACTION_ENROLL || options.bits != 0) {
            cli_bad_usage("give only one of --bits, --due and --disable");
        }
        if (option != 'b') {
            options.action = option == 'u' ? ACTION_RENEW_DUE : ACTION_DISABLE;
            continue;
        }
        options.bits = cli_number("--bits", optarg, KEY_MIN_BITS, FOUR_PRIME_BITS);
        if (options.bits % 1024 != 0) {
            cli_bad_usage("--bits is %u, expected 2048, 3072 or 4096", options.bits);
        }
    }
    return options;
}

int cli_three_primes(int argc, char **argv)
{
    initialize_process("three-primes", argc, argv);
    struct options options = parse_options(argc, argv);
    const char *renewed_lineage = get_setting("RENEWED_LINEAGE", nullptr);
    if (argc == 1 && renewed_lineage != nullptr) {
        return run_as_deploy_hook(renewed_lineage) ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    options.all_sites = optind == argc;
    if (options.all_sites && options.action != ACTION_RENEW_DUE) {
        cli_bad_usage("give at least one lineage, such as " DEFAULT_LIVE_DIRECTORY "/example.com");
    }
    struct string_list paths = {};
    struct string_list processed = {};
    bool ok = true;
    if (options.all_sites) {
        ok &= list_deployed_lineages(&paths);
        ok &= append_enrolled_lineages(&paths);
    }
    for (int i = optind; i < argc; i++) {
        string_list_append(&paths, cli_text("%s", argv[i]));
    }
    ok &= process_lineages(&paths, &options, &processed);
    /* After a failed renewal too, since that may call for the fallback certificate. */
    ok &= options.all_sites ? catch_up_all_sites() : deploy_lineages(&processed, true);
    string_list_clear(&paths);
    string_list_clear(&processed);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
