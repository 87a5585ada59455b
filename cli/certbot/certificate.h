/* Certificate chains and their keys, in PEM files. */
#ifndef CLI_CERTBOT_CERTIFICATE_H
#define CLI_CERTBOT_CERTIFICATE_H

#include <openssl/x509.h>

#include "cli/certbot/string_list.h"

struct pem_chain {
    BIO *pem; /* the file, less a private key that precedes the certificates */
    X509 *leaf;
};

/* Reports its errors. On failure `chain` is empty. */
[[nodiscard]] bool pem_chain_read(struct pem_chain *chain, const char *path);
void pem_chain_clear(struct pem_chain *chain);

/* Reads an unencrypted key of any type. Reports an error unless it is the key of `chain`. */
[[nodiscard]] EVP_PKEY *read_matching_key(const char *key_path, const struct pem_chain *chain);

/* Returns a buffer with the key as unencrypted PKCS #8, followed by `chain` unless that is NULL. */
BIO *encode_key_and_chain(const EVP_PKEY *key, const struct pem_chain *chain);

bool is_multi_prime_key(const EVP_PKEY *key);

/* Appends the DNS names and IP addresses of the subjectAltName extension. */
void get_certificate_names(const X509 *certificate, struct string_list *names);
bool have_same_names(const X509 *left, const X509 *right);

/* Returns the elapsed part of the validity period: 0 at notBefore, 1 at notAfter. */
double get_elapsed_lifetime(const X509 *certificate);

/* Compares notBefore. */
bool is_issued_after(const X509 *certificate, const X509 *other);

#endif
