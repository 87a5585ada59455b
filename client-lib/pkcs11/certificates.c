#include "pkcs11/certificates.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <openssl/err.h>
#include <openssl/store.h>
#include <openssl/x509v3.h>

#include "common/allocation.h"
#include "formats/keyref.h"
#include "pkcs11/state.h"

#define DEFAULT_FOLDER "/etc/batchrsa/certificates"

enum {
    LARGEST_FILE = 1 << 20
};

static int compare_messages(const void *left, const void *right)
{
    return strcmp(left, right);
}

/*
 * PKCS #11 has no way to return a message, so it goes to stderr. The directory is read up to once a
 * second, and each message is printed once.
 */
static void warn_once(const char *path, const char *problem)
{
    static void *printed_messages;
    char *message = NULL;
    if (asprintf(&message, "batchrsa: %s: %s", path, problem) < 0) {
        return;
    }
    for (char *next = message; *next != '\0'; next++) {
        if (iscntrl((unsigned char)*next)) {
            *next = '?';
        }
    }
    state_lock();
    char **stored = tsearch(message, &printed_messages, compare_messages);
    bool is_new = stored != NULL && *stored == message;
    state_leave();
    if (is_new) {
        fprintf(stderr, "%s\n", message);
    } else {
        free(message);
    }
}

/* OSSL_STORE does not report a malformed block. A block has two such lines, unless truncated. */
static int count_pem_certificates(const char *contents, size_t size)
{
    static const char marker[] = "CERTIFICATE-----";
    int line_count = 0;
    const char *end = contents + size;
    for (const char *next = contents;
         (next = memmem(next, (size_t)(end - next), marker, strlen(marker))) != NULL; next++) {
        line_count++;
    }
    return (line_count + 1) / 2;
}

/* Returns NULL, or an error message. Certificates before a malformed one are still added. */
static const char *decode_certificates(const char *contents, size_t size,
                                       STACK_OF(X509) * certificates)
{
    BIO *input = BIO_new_mem_buf(contents, (int)size);
    OSSL_STORE_CTX *store = input == NULL ? NULL
                                          : OSSL_STORE_attach(input, "file", own_openssl, NULL,
                                                              NULL, NULL, NULL, NULL, NULL);
    if (store != NULL && OSSL_STORE_expect(store, OSSL_STORE_INFO_CERT)) {
        OSSL_STORE_INFO *found = NULL;
        while ((found = OSSL_STORE_load(store)) != NULL) {
            X509_add_cert(certificates, OSSL_STORE_INFO_get0_CERT(found), X509_ADD_FLAG_UP_REF);
            OSSL_STORE_INFO_free(found);
        }
    }
    OSSL_STORE_close(store);
    BIO_free(input);
    if (sk_X509_num(certificates) < count_pem_certificates(contents, size)) {
        return "malformed PEM certificate: truncated, indented, or with line breaks lost or added";
    }
    return sk_X509_num(certificates) > 0 ? NULL
                                         : "no certificate in PEM (as ASCII or UTF-8) or DER";
}

/* Returns NULL, or an error message. Anything but a regular file is ignored. */
static const char *read_file(const char *path, STACK_OF(X509) * certificates)
{
    struct stat file_status;
    if (stat(path, &file_status) != 0) {
        return strerror(errno);
    }
    if (!S_ISREG(file_status.st_mode)) {
        return NULL;
    }
    if (file_status.st_size > LARGEST_FILE) {
        return "larger than the limit of 1 MiB";
    }
    FILE *file = fopen(path, "rbe");
    if (file == NULL) {
        return strerror(errno);
    }
    char *contents = OPENSSL_malloc(LARGEST_FILE);
    size_t size = contents != NULL ? fread(contents, 1, LARGEST_FILE, file) : 0;
    const char *error = contents == NULL || ferror(file)
                            ? strerror(errno)
                            : decode_certificates(contents, size, certificates);
    OPENSSL_clear_free(contents, size);
    fclose(file);
    return error;
}

/* Returns NULL unless the certificate is for one of `keys`. */
static const struct batchrsa_key *find_key(const X509 *certificate, const batchrsa_keys *keys)
{
    unsigned char *der = NULL;
    int size = certificate != NULL ? i2d_X509_PUBKEY(X509_get_X509_PUBKEY(certificate), &der) : 0;
    struct keyref ref;
    bool is_decoded = size > 0 && keyref_from_public_der(&ref, der, (size_t)size);
    OPENSSL_free(der);
    return is_decoded ? batchrsa_keys_find(keys, &ref.id) : NULL;
}

/* A CA's key does not count: the first certificate may be one that it issued to another user. */
static bool has_misplaced_leaf(const STACK_OF(X509) * certificates, const batchrsa_keys *keys)
{
    for (int i = 1; i < sk_X509_num(certificates); i++) {
        X509 *certificate = sk_X509_value(certificates, i);
        if (find_key(certificate, keys) != NULL && X509_check_ca(certificate) == 0) {
            return true;
        }
    }
    return false;
}

static struct chain *read_chain(const char *folder, const char *name, const batchrsa_keys *keys)
{
    const char *ending = strrchr(name, '.');
    size_t length = ending != NULL ? (size_t)(ending - name) : strlen(name);
    struct chain *chain = allocate_struct(sizeof *chain + 1, length, 1);
    char *path = NULL;
    if (chain == NULL || asprintf(&path, "%s/%s", folder, name) < 0) {
        free(chain);
        return NULL;
    }
    snprintf(chain->name, length + 1, "%s", name);
    chain->certificates = sk_X509_new_null();
    const char *error = read_file(path, chain->certificates);
    const struct batchrsa_key *key = find_key(sk_X509_value(chain->certificates, 0), keys);
    if (error != NULL) {
        warn_once(path, error);
    } else if (key == NULL && has_misplaced_leaf(chain->certificates, keys)) {
        warn_once(path, "the key's certificate must come first, before its issuers");
    }
    free(path);
    if (key == NULL) {
        chains_free(chain);
        return NULL;
    }
    chain->key = key->id;
    return chain;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && entry->d_name[strlen(entry->d_name) - 1] != '~';
}

static bool outlasts(const struct chain *one, const struct chain *other)
{
    return ASN1_TIME_compare(X509_get0_notAfter(sk_X509_value(one->certificates, 0)),
                             X509_get0_notAfter(sk_X509_value(other->certificates, 0))) > 0;
}

/* Java names a key by its certificate, and is lost if it finds two. */
static void add_unless_older(struct chain **chains, struct chain *chain)
{
    struct chain **place = chains;
    while (*place != NULL && memcmp(&(*place)->key, &chain->key, sizeof chain->key) != 0) {
        place = &(*place)->next;
    }
    struct chain *loser = *place;
    if (loser != NULL && !outlasts(chain, loser)) {
        chains_free(chain);
        return;
    }
    *place = chain;
    if (loser != NULL) {
        chain->next = loser->next;
        loser->next = NULL;
        chains_free(loser);
    }
}

struct chain *chains_read(const batchrsa_keys *keys)
{
    const char *folder = secure_getenv("BATCHRSA_CERTIFICATES");
    folder = folder != NULL && folder[0] != '\0' ? folder : DEFAULT_FOLDER;
    struct dirent **entries = NULL;
    struct chain *chains = NULL;
    ERR_set_mark();
    int count = scandir(folder, &entries, is_visible, alphasort);
    if (count < 0 && (errno != ENOENT || strcmp(folder, DEFAULT_FOLDER) != 0)) {
        warn_once(folder, strerror(errno));
    }
    for (int i = 0; i < count; i++) {
        struct chain *chain = read_chain(folder, entries[i]->d_name, keys);
        if (chain != NULL) {
            add_unless_older(&chains, chain);
        }
        free(entries[i]);
    }
    ERR_pop_to_mark();
    free(entries);
    return chains;
}

void chains_free(struct chain *chains)
{
    while (chains != NULL) {
        struct chain *next = chains->next;
        sk_X509_pop_free(chains->certificates, X509_free);
        free(chains);
        chains = next;
    }
}
