/* Turns the options for TLS into an address and an OpenSSL context. */
#ifndef LOADGEN_TLS_SETUP_H
#define LOADGEN_TLS_SETUP_H

#include <netdb.h>

#include <openssl/ssl.h>

#include "loadgen/options.h"

struct tls_setup {
    SSL_CTX *context;
    struct addrinfo *addresses;
    const struct addrinfo *address; /* the one to use */
    char host[NI_MAXHOST];
    const char *server_name; /* NULL for an IP address, which may not be sent */
};

/* Says why if it fails. Free it in either case. */
[[nodiscard]] bool tls_setup_init(struct tls_setup *setup, const struct tls_options *options);
void tls_setup_free(struct tls_setup *setup);

#endif
