/* batchrsa csr: writes a family's certificate requests again. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <openssl/core_names.h>
#include <openssl/pem.h>

#include "cli/cli.h"
#include "cli/files.h"
#include "cli/private_key.h"
#include "cli/remote.h"
#include "cli/x509.h"
#include "rsa/cooperative/split.h"

static const char help[] =
    "Usage: batchrsa csr DIR --name HOST [--name HOST]... [OPTION]...\n"
    "Write a new certificate request for each member of the family that keygen made in DIR,\n"
    "in place of the old ones in DIR/public. The keys in DIR/private sign them. If there are\n"
    "none that you may read, the daemon signs for the references in DIR/public.\n"
    "\n"
    "  --name HOST             a host name or IP address; the first is the common name\n"
    "  --out FOLDER            write the requests there\n"
    "  --passphrase-file FILE  for encrypted keys\n"
    "  --socket PATH           default: $BATCHRSA_SOCKET, or the references'\n";

struct settings {
    char private_folder[PATH_MAX];
    char public_folder[PATH_MAX];
    const char *out;
    const char *passphrase_file;
    struct names names;
    struct remote remote;
};

typedef X509_REQ *request_maker(const struct settings *settings, const char *stem);

/* The d_i of a client-aided key, from the request that this one replaces. NULL: it has none. */
static X509_EXTENSION *earlier_shares(const struct settings *settings, const char *stem)
{
    char path[PATH_MAX];
    bool named = path_format(path, "%s/%s.csr", settings->public_folder, stem);
    BIO *file = named ? BIO_new_file(path, "r") : NULL;
    X509_REQ *request = file != NULL ? PEM_read_bio_X509_REQ(file, NULL, NULL, "") : NULL;
    STACK_OF(X509_EXTENSION) *all = request != NULL ? X509_REQ_get_extensions(request) : NULL;
    ASN1_OBJECT *name = OBJ_txt2obj(AIDED_EXTENSION_OID, 1);
    X509_EXTENSION *shares = X509v3_delete_ext(all, X509v3_get_ext_by_OBJ(all, name, -1));
    ASN1_OBJECT_free(name);
    sk_X509_EXTENSION_pop_free(all, X509_EXTENSION_free);
    X509_REQ_free(request);
    BIO_free(file);
    return shares;
}

/* The same, from the split beside a key. False, having said why, if it has one that is bad. */
static bool read_shares(const char *key_path, X509_EXTENSION **shares)
{
    char path[PATH_MAX];
    if (!split_find(key_path, path)) {
        return true;
    }
    struct split split;
    const char *fault = split_read(&split, path);
    *shares = fault == NULL ? split_extension(&split) : NULL;
    split_clear(&split);
    if (*shares == NULL) {
        cli_warn("%s: %s", path, fault != NULL ? fault : "out of memory");
    }
    return *shares != NULL;
}

static X509_REQ *request_from_key(const struct settings *settings, const char *stem)
{
    char path[PATH_MAX];
    if (!path_format(path, "%s/%s.key", settings->private_folder, stem)) {
        return NULL;
    }
    EVP_PKEY *key = private_key_read(path, &rsa_types, settings->passphrase_file);
    X509_EXTENSION *shares = NULL;
    X509_REQ *request = key != NULL && read_shares(path, &shares)
                            ? request_new(key, &settings->names, shares, true)
                            : NULL;
    X509_EXTENSION_free(shares);
    EVP_PKEY_free(key);
    return request;
}

/* Through DER, because a BIT STRING that is set from bytes would lose its trailing zeros. */
static ASN1_BIT_STRING *whole_bytes(const uint8_t *bytes, size_t size)
{
    uint8_t der[BATCHRSA_MAX_OUTPUT + 8];
    uint8_t *end = der;
    ASN1_put_object(&end, 0, (int)size + 1, V_ASN1_BIT_STRING, V_ASN1_UNIVERSAL);
    *end++ = 0; /* unused bits */
    end = mempcpy(end, bytes, size);
    const uint8_t *start = der;
    return d2i_ASN1_BIT_STRING(NULL, &start, end - der);
}

static X509_ALGOR *algorithm_of(EVP_PKEY_CTX *verifier)
{
    uint8_t der[256];
    OSSL_PARAM wanted[] = {
        OSSL_PARAM_octet_string(OSSL_SIGNATURE_PARAM_ALGORITHM_ID, der, sizeof der),
        OSSL_PARAM_END,
    };
    const uint8_t *start = der;
    return EVP_PKEY_CTX_get_params(verifier, wanted) > 0 && OSSL_PARAM_modified(wanted)
               ? d2i_X509_ALGOR(NULL, &start, (long)wanted[0].return_size)
               : NULL;
}

static bool attach_signature(X509_REQ *request, EVP_PKEY_CTX *verifier, const uint8_t *signature,
                             size_t size)
{
    ASN1_BIT_STRING *bits = whole_bytes(signature, size);
    X509_REQ_set0_signature(request, bits);
    X509_ALGOR *algorithm = algorithm_of(verifier);
    bool ok = bits != NULL && algorithm != NULL && X509_REQ_set1_signature_algo(request, algorithm);
    X509_ALGOR_free(algorithm);
    return ok;
}

static bool sign_in_daemon(const struct settings *settings, const char *path,
                           const struct keyref *ref, X509_REQ *request)
{
    uint8_t digest[HASH_MAX_BYTES];
    uint8_t signature[BATCHRSA_MAX_OUTPUT];
    size_t size = 0;
    struct batchrsa_request call = BATCHRSA_REQUEST_INIT;
    EVP_MD_CTX *verifier = keyref_plan_signature(ref, &call);
    if (verifier == NULL) {
        cli_warn("%s: OpenSSL cannot use this key", path);
        return false;
    }
    uint8_t *der = NULL;
    int der_size = i2d_re_X509_REQ_tbs(request, &der);
    bool ok = der_size > 0 && keyref_set_message(&call, der, (size_t)der_size, digest) &&
              remote_call(&settings->remote, path, ref, &call, signature, &size) &&
              attach_signature(request, EVP_MD_CTX_get_pkey_ctx(verifier), signature, size);
    OPENSSL_free(der);
    EVP_MD_CTX_free(verifier);
    return ok;
}

static X509_REQ *request_from_reference(const struct settings *settings, const char *stem)
{
    char path[PATH_MAX];
    struct keyref ref;
    if (!path_format(path, "%s/%s.ref", settings->public_folder, stem) ||
        !reference_read(&ref, path)) {
        return NULL;
    }
    EVP_PKEY *key = keyref_public_key(&ref);
    X509_EXTENSION *shares = earlier_shares(settings, stem);
    X509_REQ *request = request_new(key, &settings->names, shares, false);
    X509_EXTENSION_free(shares);
    EVP_PKEY_free(key);
    if (request != NULL && !sign_in_daemon(settings, path, &ref, request)) {
        X509_REQ_free(request);
        return NULL;
    }
    return request;
}

/* Makes them all before it writes any, so that a bad key leaves no mixture of old and new. */
static bool write_requests(const struct settings *settings, const struct stems *stems,
                           request_maker *make)
{
    X509_REQ **requests = calloc(stems->count, sizeof(X509_REQ *));
    bool ok = requests != NULL;
    for (size_t i = 0; ok && i < stems->count; i++) {
        requests[i] = make(settings, stems->items[i]);
        ok = requests[i] != NULL;
    }
    ok = ok && folder_make(settings->out, 0755);
    for (size_t i = 0; ok && i < stems->count; i++) {
        char path[PATH_MAX];
        ok = path_format(path, "%s/%s.csr", settings->out, stems->items[i]) &&
             file_write_request(path, requests[i], true) && puts(path) >= 0;
    }
    for (size_t i = 0; requests != NULL && i < stems->count; i++) {
        X509_REQ_free(requests[i]);
    }
    free(requests);
    return ok;
}

static bool write_family(const struct settings *settings)
{
    struct stems stems = {0};
    request_maker *make = request_from_key;
    stems_find(&stems, settings->private_folder, ".key");
    if (stems.count == 0) {
        stems_clear(&stems);
        stems_find(&stems, settings->public_folder, ".ref");
        make = request_from_reference;
    }
    if (stems.count == 0) {
        cli_warn("no keys in %s, and no references in %s: %s", settings->private_folder,
                 settings->public_folder, strerror(errno));
    }
    bool ok = stems.count > 0 && write_requests(settings, &stems, make);
    stems_clear(&stems);
    return ok;
}

int cli_csr(int argc, char **argv)
{
    static const struct option options[] = {
        {"name", required_argument, NULL, 'n'},
        {"out", required_argument, NULL, 'o'},
        {"passphrase-file", required_argument, NULL, 'P'},
        {"socket", required_argument, NULL, 's'},
        {0},
    };
    struct settings settings = {.out = settings.public_folder};
    for (int option; (option = cli_option(argc, argv, options, help)) != -1;) {
        if (option == 'n') {
            names_add(&settings.names, optarg);
        } else if (option == 'o') {
            settings.out = optarg;
        } else if (option == 'P') {
            settings.passphrase_file = optarg;
        } else {
            settings.remote.socket = optarg;
        }
    }
    if (argc - optind != 1 || settings.names.count == 0) {
        cli_bad_usage("give one family's folder, and at least one --name");
    }
    forbid_core_files();
    bool ok = path_format(settings.private_folder, "%s/private", argv[optind]) &&
              path_format(settings.public_folder, "%s/public", argv[optind]) &&
              write_family(&settings);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
