#include "cli/certbot/deploy.h"

#include <errno.h>
#include <stdckdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "algorithm.h"
#include "cli/certbot/filesystem.h"
#include "cli/certbot/nginx.h"
#include "cli/certbot/policy.h"
#include "cli/certbot/process.h"
#include "cli/certbot/site_directory.h"
#include "cli/check.h"
#include "cli/cli.h"
#include "cli/files.h"
#include "cli/keystore/keystore.h"
#include "cli/private_key.h"

enum {
    RELOAD_TIMEOUT_MS = 120'000,
};

enum site_state {
    SITE_FINISHED, /* skipped, failed, or needs no reload */
    SITE_SELECTED,
    SITE_IMPORTED,
    SITE_READY, /* `contents` is complete */
    SITE_SWITCHED,
    SITE_ACCEPTED, /* by nginx -t */
};

struct site {
    enum site_state state;
    struct lineage lineage;
    struct pem_chain chain;
    const char *key_path;
    const struct import_result *imported;
    BIO *contents;
    mode_t mode;
};

struct deployment {
    struct keystore *store;
    struct site *sites;
    size_t site_count;
    bool failed;
};

static void fail_site(struct deployment *deployment, struct site *site, const char *message)
{
    cli_warn("%s: %s", site->lineage.name, message);
    site->state = SITE_FINISHED;
    deployment->failed = true;
}

/* ---- Selecting ---- */

static bool is_up_to_date(const struct site *site)
{
    char path[PATH_MAX];
    if (!FORMAT_SITE_PATH(path, UNFINISHED_FILE, site->lineage.name) || path_exists(path) ||
        !FORMAT_SITE_PATH(path, SITE_FILE, site->lineage.name)) {
        return false;
    }
    BIO *contents = read_file(path);
    bool up_to_date = contents != nullptr && buffer_ends_with(contents, site->chain.pem);
    BIO_free(contents);
    return up_to_date;
}

static void select_site(struct deployment *deployment, struct site *site, bool catch_up)
{
    const char *fallback_reason = nullptr;
    site->key_path = select_served_chain(&site->lineage, &site->chain, &fallback_reason);
    if (site->key_path == nullptr) {
        fail_site(deployment, site, "site unchanged: cannot read the certificate");
        return;
    }
    for (const struct site *other = deployment->sites; other < site; other++) {
        if (other->key_path != nullptr && strcmp(other->lineage.name, site->lineage.name) == 0) {
            if (!buffers_equal(other->chain.pem, site->chain.pem)) {
                fail_site(deployment, site, "two lineages have this name; the first is used");
            }
            return;
        }
    }
    if (catch_up && is_up_to_date(site)) {
        deployment->failed |= !write_lineage_link(&site->lineage);
        return;
    }
    if (fallback_reason != nullptr) {
        cli_warn("%s: serving certbot's own certificate, because %s", site->lineage.name,
                 fallback_reason);
    }
    site->state = SITE_SELECTED;
}

/* ---- Importing ---- */

/* For a key type that the daemon lacks, such as P-521, an existing site file gets the key itself.
 */
static void embed_key(struct deployment *deployment, struct site *site)
{
    if (!has_site_file(site->lineage.name)) {
        cli_print("%s: skipped: the daemon does not support this key type", site->lineage.name);
        site->state = SITE_FINISHED;
        return;
    }
    EVP_PKEY *key = read_matching_key(site->key_path, &site->chain);
    if (key == nullptr) {
        fail_site(deployment, site, "site unchanged: cannot use the key");
        return;
    }
    site->contents = encode_key_and_chain(key, &site->chain);
    site->mode = 0600;
    site->state = SITE_READY;
    EVP_PKEY_free(key);
}

static void add_key(struct deployment *deployment, struct key_import *import, struct site *site)
{
    const EVP_PKEY *public_key = X509_get0_pubkey(site->chain.leaf);
    struct keyref ref;
    if (!keyref_from_pkey(&ref, public_key)) {
        embed_key(deployment, site);
        return;
    }
    EVP_PKEY *key = private_key_read(site->key_path, &algorithm_types, nullptr);
    struct keyref key_ref;
    if (key != nullptr &&
        (!keyref_from_pkey(&key_ref, key) || memcmp(&key_ref.id, &ref.id, sizeof ref.id) != 0)) {
        cli_warn("%s does not match the certificate", site->key_path);
    } else if (key != nullptr) {
        site->imported = keystore_add_key(import, &(struct import_request){
                                                      .name = site->lineage.name,
                                                      .key = key,
                                                      .source_path = site->key_path,
                                                  });
    }
    EVP_PKEY_free(key);
    site->state = SITE_IMPORTED;
    if (site->imported == nullptr) {
        fail_site(deployment, site, "site unchanged: cannot import the key");
    }
}

/* Runs in a child process, since it changes the user and groups. */
[[noreturn]] static void check_keys_as_workers(const struct deployment *deployment, bool *results)
{
    struct nginx_account account = get_nginx_account();
    const struct check_settings settings = {.must_sign = true, .quiet = true};
    bool switched = check_switch_user(account.user, account.group);
    for (size_t i = 0; switched && i < deployment->site_count; i++) {
        const struct site *site = &deployment->sites[i];
        results[i] = site->state == SITE_IMPORTED && site->imported->committed &&
                     check_key(&settings, site->lineage.name, &site->imported->ref);
    }
    _exit(EXIT_SUCCESS);
}

static void check_imported_keys(struct deployment *deployment)
{
    size_t size = 0;
    bool *results =
        ckd_mul(&size, deployment->site_count, sizeof *results)
            ? MAP_FAILED
            : mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    fflush(stdout);
    pid_t pid = results != MAP_FAILED ? fork() : -1;
    if (pid < 0) {
        exit(cli_fail("cannot start the key check: %s", strerror(errno)));
    }
    if (pid == 0) {
        check_keys_as_workers(deployment, results);
    }
    bool checked = wait_for_child(pid);
    for (size_t i = 0; i < deployment->site_count; i++) {
        struct site *site = &deployment->sites[i];
        if (site->state != SITE_IMPORTED) {
            continue;
        }
        site->contents = create_buffer();
        if (!site->imported->committed) {
            fail_site(deployment, site, "site unchanged: the daemon did not load the key");
        } else if (!checked || !results[i]) {
            fail_site(deployment, site, "site unchanged: nginx's workers cannot sign with the key");
        } else if (!keyref_write_pem(&site->imported->ref, site->contents)) {
            fail_site(deployment, site, "site unchanged: cannot encode the key reference");
        } else {
            append_buffer(site->contents, site->chain.pem);
            site->mode = 0644;
            site->state = SITE_READY;
        }
    }
    munmap(results, size);
}

static void import_keys(struct deployment *deployment)
{
    struct key_import *import =
        keystore_begin_import(deployment->store, &(struct import_options){.for_hook = true});
    if (import == nullptr) {
        deployment->failed = true;
        return;
    }
    bool any_added = false;
    for (size_t i = 0; i < deployment->site_count; i++) {
        struct site *site = &deployment->sites[i];
        if (site->state == SITE_SELECTED) {
            add_key(deployment, import, site);
            any_added |= site->state == SITE_IMPORTED;
        }
    }
    if (any_added) {
        deployment->failed |= !keystore_commit_import(import);
        check_imported_keys(deployment);
    }
    keystore_free_import(import);
}

/* ---- Switching ---- */

static bool write_site_file(struct deployment *deployment, const char *path, BIO *contents,
                            mode_t mode)
{
    char *bytes = nullptr;
    long size = BIO_get_mem_data(contents, &bytes);
    return keystore_write_site_file(deployment->store, basename(path), bytes, size, mode);
}

static bool copy_site_file(struct deployment *deployment, const char *source, const char *target)
{
    struct stat status;
    BIO *contents = read_file(source);
    bool ok = contents != nullptr && stat(source, &status) == 0 &&
              write_site_file(deployment, target, contents, status.st_mode & ACCESSPERMS);
    BIO_free(contents);
    return ok;
}

static bool install_new_file(struct deployment *deployment, const struct site *site)
{
    char path[PATH_MAX];
    return FORMAT_SITE_PATH(path, SITE_FILE, site->lineage.name) &&
           write_site_file(deployment, path, site->contents, site->mode);
}

static bool restore_previous_file(struct deployment *deployment, const struct site *site)
{
    char path[PATH_MAX];
    char previous_path[PATH_MAX];
    return FORMAT_SITE_PATH(path, SITE_FILE, site->lineage.name) &&
           FORMAT_SITE_PATH(previous_path, PREVIOUS_FILE, site->lineage.name) &&
           (!path_exists(previous_path) || copy_site_file(deployment, previous_path, path));
}

static bool save_previous_file(struct deployment *deployment, const struct site *site)
{
    char path[PATH_MAX];
    char other_path[PATH_MAX];
    BIO *contents = nullptr;
    bool ok =
        FORMAT_SITE_PATH(other_path, UNFINISHED_FILE, site->lineage.name) &&
        write_state_file(other_path, "") && FORMAT_SITE_PATH(path, SITE_FILE, site->lineage.name) &&
        FORMAT_SITE_PATH(other_path, PREVIOUS_FILE, site->lineage.name) &&
        (contents = read_file(path)) != nullptr &&
        (buffers_equal(contents, site->contents) || copy_site_file(deployment, path, other_path));
    BIO_free(contents);
    return ok;
}

static void switch_site(struct deployment *deployment, struct site *site)
{
    const char *name = site->lineage.name;
    bool is_new = !has_site_file(name);
    if (!write_lineage_link(&site->lineage) || (!is_new && !save_previous_file(deployment, site)) ||
        !install_new_file(deployment, site)) {
        fail_site(deployment, site, "site unchanged: cannot write the site file");
    } else if (is_new) {
        cli_print("%s: ready: use %s/" SITE_FILE " as ssl_certificate and ssl_certificate_key",
                  name, get_site_directory(), name);
        site->state = SITE_FINISHED;
    } else {
        site->state = SITE_SWITCHED;
    }
}

/* Installs the new files, or restores the previous ones. */
static void set_site_files(struct deployment *deployment, struct site **sites, size_t count,
                           bool use_new)
{
    for (size_t i = 0; i < count; i++) {
        if (!(use_new ? install_new_file : restore_previous_file)(deployment, sites[i])) {
            fail_site(deployment, sites[i], "cannot write the site file");
        }
    }
}

/* Marks the sites as accepted if nginx accepts their new files, and otherwise rolls them back. */
static bool test_sites(struct deployment *deployment, struct site **sites, size_t count, bool quiet)
{
    if (!test_nginx_config(quiet)) {
        set_site_files(deployment, sites, count, false);
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        if (sites[i]->state == SITE_SWITCHED) {
            sites[i]->state = SITE_ACCEPTED;
        }
    }
    return true;
}

/* The sites are rolled back, since nginx rejects at least one. Switches the others again. */
static void bisect_sites(struct deployment *deployment, struct site **sites, size_t count)
{
    if (count == 1) {
        fail_site(deployment, sites[0], "site unchanged: nginx rejects the new certificate");
        return;
    }
    const size_t bounds[] = {0, count / 2, count};
    for (size_t half = 0; half < 2; half++) {
        struct site **subset = sites + bounds[half];
        size_t subset_count = bounds[half + 1] - bounds[half];
        set_site_files(deployment, subset, subset_count, true);
        if (!test_sites(deployment, subset, subset_count, subset_count > 1)) {
            bisect_sites(deployment, subset, subset_count);
        }
    }
}

static void validate_sites(struct deployment *deployment, struct site **sites, size_t count)
{
    if (test_sites(deployment, sites, count, false)) {
        return;
    }
    if (test_nginx_config(true)) {
        bisect_sites(deployment, sites, count);
        return;
    }
    set_site_files(deployment, sites, count, true);
    for (size_t i = 0; i < count; i++) {
        fail_site(deployment, sites[i],
                  "site file updated, but nginx's config is invalid; fix it and reload nginx");
    }
}

/* Reloads nginx for the accepted sites, and only then deletes their old keys. */
static void finish_sites(struct deployment *deployment, struct site **sites, size_t count)
{
    struct string_list names = {};
    for (size_t i = 0; i < count; i++) {
        if (sites[i]->state == SITE_ACCEPTED) {
            sites[names.count] = sites[i];
            string_list_append(&names, cli_text("%s", sites[i]->lineage.name));
        }
    }
    bool reloaded = names.count > 0 && reload_nginx();
    bool deleted =
        reloaded && keystore_delete_unreferenced_hook_keys(
                        deployment->store, (const char *const *)names.items, names.count);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        char path[PATH_MAX];
        if (!reloaded) {
            fail_site(deployment, sites[i], "site file updated, but nginx did not reload");
        } else if (!FORMAT_SITE_PATH(path, UNFINISHED_FILE, name) || !delete_tree(path) ||
                   !deleted) {
            fail_site(deployment, sites[i], "nginx reloaded, but the cleanup is incomplete");
        } else {
            cli_print("%s: nginx reloaded with %s/" SITE_FILE, name, get_site_directory(), name);
        }
    }
    string_list_clear(&names);
}

static void deploy_sites(struct deployment *deployment, bool catch_up)
{
    for (size_t i = 0; i < deployment->site_count; i++) {
        select_site(deployment, &deployment->sites[i], catch_up);
    }
    import_keys(deployment);
    struct site **switched = cli_need(calloc(deployment->site_count, sizeof(struct site *)));
    size_t switched_count = 0;
    for (size_t i = 0; i < deployment->site_count; i++) {
        struct site *site = &deployment->sites[i];
        if (site->state == SITE_READY) {
            switch_site(deployment, site);
        }
        if (site->state == SITE_SWITCHED) {
            switched[switched_count++] = site;
        }
    }
    if (switched_count > 0) {
        validate_sites(deployment, switched, switched_count);
        finish_sites(deployment, switched, switched_count);
    }
    free(switched);
}

static struct keystore *open_keystore(void)
{
    require_recordable_socket(nullptr);
    const struct keystore_options options = {
        .key_directory = get_setting("BATCHRSA_KEYS", DEFAULT_KEY_DIRECTORY),
        .reference_directory = get_setting("BATCHRSA_REFS", DEFAULT_REFERENCE_DIRECTORY),
        .site_directory = get_site_directory(),
        .remote = {.timeout_ms = RELOAD_TIMEOUT_MS},
    };
    /* A killed run of the shell implementation leaves .work, which may hold a private key. */
    char path[PATH_MAX];
    bool ok = folder_make(options.site_directory, 0755) &&
              path_format(path, "%s/.work", options.site_directory) && delete_tree(path);
    return ok ? keystore_open(&options) : nullptr;
}

bool deploy_lineages(const struct string_list *paths, bool catch_up)
{
    if (paths->count == 0) {
        return true;
    }
    struct deployment deployment = {.sites = cli_need(calloc(paths->count, sizeof(struct site)))};
    for (size_t i = 0; i < paths->count; i++) {
        struct lineage *lineage = &deployment.sites[deployment.site_count].lineage;
        if (!lineage_init(lineage, paths->items[i])) {
            deployment.failed = true;
        } else if (catch_up && !has_site_file(lineage->name)) {
            lineage_clear(lineage);
        } else {
            deployment.site_count++;
        }
    }
    if (deployment.site_count > 0) {
        deployment.store = open_keystore();
        deployment.failed |= deployment.store == nullptr;
    }
    if (deployment.store != nullptr) {
        deploy_sites(&deployment, catch_up);
        keystore_close(deployment.store);
    }
    for (size_t i = 0; i < deployment.site_count; i++) {
        lineage_clear(&deployment.sites[i].lineage);
        pem_chain_clear(&deployment.sites[i].chain);
        BIO_free(deployment.sites[i].contents);
    }
    free(deployment.sites);
    return !deployment.failed;
}

bool catch_up_all_sites(void)
{
    struct string_list paths = {};
    bool ok = list_deployed_lineages(&paths);
    ok &= deploy_lineages(&paths, true);
    string_list_clear(&paths);
    return ok;
}
