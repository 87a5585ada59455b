#include "cli/certbot/issuance.h"

#include <signal.h>
#include <stdlib.h>

#include <openssl/rsa.h>
#include <openssl/x509v3.h>

#include "cli/certbot/certonly.h"
#include "cli/certbot/filesystem.h"
#include "cli/certbot/hooks.h"
#include "cli/certbot/policy.h"
#include "cli/cli.h"
#include "cli/files.h"
#include "rsa/key/generate.h"

static const struct file_options private_file_options = {.replace = true, .mode = 0600};

void issuance_clear(struct issuance *issuance)
{
    EVP_PKEY_free(issuance->key);
    issuance->key = nullptr;
    pem_chain_clear(&issuance->chain);
}

/* Like certbot's own requests, it has an empty subject. */
static X509_REQ *create_request(EVP_PKEY *key, const X509 *live_certificate, bool must_staple)
{
    X509_REQ *request = cli_need(X509_REQ_new());
    STACK_OF(X509_EXTENSION) *extensions = nullptr;
    GENERAL_NAMES *names =
        X509_get_ext_d2i(live_certificate, NID_subject_alt_name, nullptr, nullptr);
    X509_EXTENSION *staple =
        X509V3_EXT_nconf_nid(nullptr, nullptr, NID_tlsfeature, "status_request");
    bool ok = names != nullptr && staple != nullptr &&
              X509V3_add1_i2d(&extensions, NID_subject_alt_name, names, false, 0) == 1 &&
              (!must_staple || X509v3_add_ext(&extensions, staple, -1) != nullptr) &&
              X509_REQ_add_extensions(request, extensions) && X509_REQ_set_pubkey(request, key) &&
              X509_REQ_sign(request, key, EVP_sha256()) > 0;
    if (!ok) {
        cli_warn("cannot create a certificate request%s",
                 names == nullptr ? ": certbot's certificate has no subjectAltName" : "");
        X509_REQ_free(request);
        request = nullptr;
    }
    X509_EXTENSION_free(staple);
    GENERAL_NAMES_free(names);
    sk_X509_EXTENSION_pop_free(extensions, X509_EXTENSION_free);
    return request;
}

static bool write_request(const struct lineage *lineage, const struct renewal_config *config,
                          const X509 *live_certificate, unsigned bits, unsigned prime_count)
{
    EVP_PKEY *key = nullptr;
    if (!generate_family(bits, prime_count, RSA_F4, 1, &key)) {
        cli_warn("cannot generate an RSA key of %u bits and %u primes", bits, prime_count);
        return false;
    }
    const char *directory = lineage->request_directory;
    X509_REQ *request =
        create_request(key, live_certificate, renewal_config_has(config, "must_staple", "True"));
    char path[PATH_MAX];
    bool ok =
        request != nullptr && delete_tree(directory) && folder_make(directory, 0700) &&
        path_format(path, "%s/privkey.pem", directory) &&
        file_write_and_free(path, encode_key_and_chain(key, nullptr), &private_file_options) &&
        path_format(path, "%s/" REQUEST_FILENAME, directory) &&
        file_write_request(path, request, true);
    X509_REQ_free(request);
    EVP_PKEY_free(key);
    return ok;
}

/* certbot does not write atomically, so fullchain.pem must equal cert.pem plus chain.pem. */
static bool is_response_complete(const char *directory)
{
    static const char *const filenames[] = {"cert.pem", "chain.pem", "fullchain.pem"};
    BIO *files[3] = {};
    bool complete = true;
    for (size_t i = 0; complete && i < 3; i++) {
        char path[PATH_MAX];
        complete = path_format(path, "%s/%s", directory, filenames[i]) && path_exists(path) &&
                   (files[i] = read_file(path)) != nullptr && BIO_ctrl_pending(files[i]) > 0;
    }
    if (complete) {
        append_buffer(files[0], files[1]);
        complete = buffers_equal(files[0], files[2]);
    }
    for (size_t i = 0; i < 3; i++) {
        BIO_free(files[i]);
    }
    return complete;
}

static bool read_response(struct issuance *issuance, const char *directory)
{
    char path[PATH_MAX];
    return is_response_complete(directory) && path_format(path, "%s/fullchain.pem", directory) &&
           pem_chain_read(&issuance->chain, path) &&
           path_format(path, "%s/privkey.pem", directory) && path_exists(path) &&
           (issuance->key = read_matching_key(path, &issuance->chain)) != nullptr;
}

/* Termination signals are deferred until the post-hooks have restarted what the pre-hooks stopped.
 */
static bool submit_request(const struct lineage *lineage, const struct renewal_config *config,
                           const X509 *live_certificate)
{
    sigset_t termination_signals;
    sigset_t previous_mask;
    sigemptyset(&termination_signals);
    sigaddset(&termination_signals, SIGHUP);
    sigaddset(&termination_signals, SIGINT);
    sigaddset(&termination_signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &termination_signals, &previous_mask);

    bool ok = write_state_file(lineage->post_hook_path, "");
    if (ok) {
        struct string_list names = {};
        get_certificate_names(live_certificate, &names);
        run_pre_hooks(lineage, config);
        ok = run_certonly(lineage, config, &names);
        run_post_hooks(lineage, config, &names, ok);
        ok &= delete_tree(lineage->post_hook_path);
        string_list_clear(&names);
    }
    sigprocmask(SIG_SETMASK, &previous_mask, nullptr);
    return ok;
}

static bool wait_for_certbot(const struct lineage *lineage)
{
    int lock = lock_certbot(lineage);
    if (lock >= 0) {
        unlock_certbot(lineage, lock);
    }
    return lock >= 0;
}

bool run_pending_post_hooks(const struct lineage *lineage, const struct renewal_config *config)
{
    if (!path_exists(lineage->post_hook_path)) {
        return true;
    }
    if (!wait_for_certbot(lineage)) {
        return false;
    }
    run_post_hooks(lineage, config, &(struct string_list){}, false);
    return delete_tree(lineage->post_hook_path);
}

bool issue_certificate(struct issuance *issuance, const struct lineage *lineage,
                       const struct renewal_config *config, unsigned bits, unsigned prime_count)
{
    *issuance = (struct issuance){};
    struct pem_chain live;
    if (!wait_for_certbot(lineage) || !pem_chain_read(&live, lineage->chain_path)) {
        return false;
    }
    bool ok = read_response(issuance, lineage->request_directory) &&
              EVP_PKEY_get_bits(issuance->key) == (int)bits &&
              is_multi_prime_key(issuance->key) == (prime_count > 2) &&
              !is_renewal_due(config, issuance->chain.leaf, live.leaf);
    if (!ok) {
        issuance_clear(issuance);
        ok = write_request(lineage, config, live.leaf, bits, prime_count) &&
             submit_request(lineage, config, live.leaf) &&
             read_response(issuance, lineage->request_directory);
    }
    if (!ok) {
        cli_warn("%s: certbot did not issue a certificate", lineage->name);
        issuance_clear(issuance);
    }
    pem_chain_clear(&live);
    return ok;
}

bool store_three_prime_pair(const struct lineage *lineage, const EVP_PKEY *key,
                            const struct pem_chain *chain)
{
    return file_write_and_free(lineage->current_path, encode_key_and_chain(key, chain),
                               &private_file_options);
}
