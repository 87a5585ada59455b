/* Certificate requests and self-signed certificates for a TLS server. */
#ifndef CLI_X509_H
#define CLI_X509_H

#include <stddef.h>

#include <openssl/x509.h>

enum {
    MAX_NAMES = 100,
};

/* Host names and IP addresses. The first is the common name too, if it is short enough. */
struct names {
    size_t count;
    const char *items[MAX_NAMES];
};

/* Takes the value of a --name. Exits with EXIT_USAGE if it is neither. */
void names_add(struct names *names, const char *name);

/* Both add `extra`, unless it is NULL. They return NULL on failure, having said so. */
[[nodiscard]] X509_REQ *request_new(EVP_PKEY *key, const struct names *names, X509_EXTENSION *extra,
                                    bool signed_with_key);

/* The unit goes in the subject, so that a trust store can tell a family's certificates apart. */
[[nodiscard]] X509 *self_signed_new(EVP_PKEY *key, const struct names *names, X509_EXTENSION *extra,
                                    const char *unit, int days);

#endif
