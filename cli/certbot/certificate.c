#include "cli/certbot/certificate.h"

#include <arpa/inet.h>
#include <string.h>

#include <openssl/core_names.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "cli/certbot/filesystem.h"
#include "cli/cli.h"
#include "formats/asn1_string.h"

#define CERTIFICATE_HEADER "-----BEGIN CERTIFICATE-----"
#define PRIVATE_KEY_LABEL "PRIVATE KEY-----"

static bool contains_private_key(const char *bytes, size_t size)
{
    return memmem(bytes, size, PRIVATE_KEY_LABEL, strlen(PRIVATE_KEY_LABEL)) != nullptr;
}

bool pem_chain_read(struct pem_chain *chain, const char *path)
{
    *chain = (struct pem_chain){};
    BIO *file = read_file(path);
    if (file == nullptr) {
        return false;
    }
    char *bytes = nullptr;
    size_t size = BIO_get_mem_data(file, &bytes);
    char *header =
        size > 0 ? memmem(bytes, size, CERTIFICATE_HEADER, strlen(CERTIFICATE_HEADER)) : nullptr;
    if (header != nullptr && contains_private_key(header, bytes + size - header)) {
        cli_warn("%s has a private key after its first certificate", path);
    } else if (header != nullptr) {
        char *start = contains_private_key(bytes, header - bytes) ? header : bytes;
        chain->pem = create_buffer();
        append_bytes(chain->pem, start, bytes + size - start);
        chain->leaf = PEM_read_bio_X509(file, nullptr, nullptr, "");
    }
    BIO_free(file);
    if (chain->leaf == nullptr || X509_get0_pubkey(chain->leaf) == nullptr) {
        cli_warn("%s is not a certificate chain in PEM", path);
        pem_chain_clear(chain);
    }
    return chain->leaf != nullptr;
}

void pem_chain_clear(struct pem_chain *chain)
{
    BIO_free(chain->pem);
    X509_free(chain->leaf);
    *chain = (struct pem_chain){};
}

EVP_PKEY *read_matching_key(const char *key_path, const struct pem_chain *chain)
{
    BIO *file = read_file(key_path);
    if (file == nullptr) {
        return nullptr;
    }
    EVP_PKEY *key = PEM_read_bio_PrivateKey(file, nullptr, nullptr, "");
    BIO_free(file);
    if (key == nullptr) {
        cli_warn("%s is not an unencrypted private key in PEM", key_path);
    } else if (EVP_PKEY_eq(key, X509_get0_pubkey(chain->leaf)) != 1) {
        cli_warn("%s does not match the certificate", key_path);
        EVP_PKEY_free(key);
        key = nullptr;
    }
    return key;
}

BIO *encode_key_and_chain(const EVP_PKEY *key, const struct pem_chain *chain)
{
    BIO *buffer = create_buffer();
    if (!PEM_write_bio_PrivateKey(buffer, key, nullptr, nullptr, 0, nullptr, nullptr)) {
        exit(cli_fail("cannot encode a private key"));
    }
    if (chain != nullptr) {
        append_buffer(buffer, chain->pem);
    }
    return buffer;
}

bool is_multi_prime_key(const EVP_PKEY *key)
{
    BIGNUM *third_prime = nullptr;
    bool found = EVP_PKEY_get_bn_param(key, OSSL_PKEY_PARAM_RSA_FACTOR3, &third_prime);
    BN_clear_free(third_prime);
    return found;
}

void get_certificate_names(const X509 *certificate, struct string_list *names)
{
    GENERAL_NAMES *entries = X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr);
    for (int i = 0; i < sk_GENERAL_NAME_num(entries); i++) {
        int type = 0;
        const ASN1_STRING *value =
            GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(entries, i), &type);
        if (type != GEN_DNS && type != GEN_IPADD) {
            continue;
        }
        const unsigned char *bytes = ASN1_STRING_get0_data(value);
        size_t size = ASN1_STRING_get_length(value);
        char address[INET6_ADDRSTRLEN];
        if (type == GEN_DNS) {
            string_list_append(names, cli_text("%.*s", (int)size, (const char *)bytes));
        } else if (size == sizeof(struct in_addr) || size == sizeof(struct in6_addr)) {
            int family = size == sizeof(struct in_addr) ? AF_INET : AF_INET6;
            inet_ntop(family, bytes, address, sizeof address);
            string_list_append(names, cli_text("%s", address));
        }
    }
    GENERAL_NAMES_free(entries);
}

static bool is_subset(const struct string_list *subset, const struct string_list *set)
{
    for (size_t i = 0; i < subset->count; i++) {
        if (!string_list_contains(set, subset->items[i])) {
            return false;
        }
    }
    return true;
}

bool have_same_names(const X509 *left, const X509 *right)
{
    struct string_list left_names = {};
    struct string_list right_names = {};
    get_certificate_names(left, &left_names);
    get_certificate_names(right, &right_names);
    bool equal = is_subset(&left_names, &right_names) && is_subset(&right_names, &left_names);
    string_list_clear(&left_names);
    string_list_clear(&right_names);
    return equal;
}

/* NULL stands for the current time. Returns 0 for a malformed time. */
static double get_seconds_between(const ASN1_TIME *start, const ASN1_TIME *end)
{
    int days = 0;
    int seconds = 0;
    return ASN1_TIME_diff(&days, &seconds, start, end) ? days * 86400.0 + seconds : 0;
}

double get_elapsed_lifetime(const X509 *certificate)
{
    const ASN1_TIME *start = X509_get0_notBefore(certificate);
    double lifetime = get_seconds_between(start, X509_get0_notAfter(certificate));
    return lifetime > 0 ? get_seconds_between(start, nullptr) / lifetime : 1;
}

bool is_issued_after(const X509 *certificate, const X509 *other)
{
    return get_seconds_between(X509_get0_notBefore(other), X509_get0_notBefore(certificate)) > 0;
}
