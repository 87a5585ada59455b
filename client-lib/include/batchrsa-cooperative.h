/*
 * libbatchrsa-cooperative: TLS 1.2 clients that take work off an nginx with batchrsa. Experimental.
 * Build with `pkg-config --cflags --libs batchrsa-cooperative`. cooperating-clients.md has the
 * server's side, the wire format and the risks.
 *
 *     struct batchrsa_cooperative_options options = BATCHRSA_COOPERATIVE_OPTIONS_INIT;
 *     SSL_CTX *context = batchrsa_cooperative_context(&options);
 *     SSL_CTX_load_verify_file(context, "ca.crt");
 *
 * From there on it is plain OpenSSL, with threads or without, blocking or not. A server that does
 * not know the extension gets an ordinary handshake. Causes of failure are on OpenSSL's error
 * queue.
 */
#ifndef BATCHRSA_COOPERATIVE_H
#define BATCHRSA_COOPERATIVE_H

#include <stddef.h>
#include <stdint.h>

#include <openssl/ssl.h>

#ifdef __cplusplus
extern "C" {
#endif

#define BATCHRSA_COOPERATIVE_API __attribute__((visibility("default")))

/* The modes. The client offers a set of them, and the server picks from it for each handshake. */
#define BATCHRSA_ONE_CERTIFICATE 1U /* encrypt with an exponent that the server assigns */
#define BATCHRSA_SIBLING_POWERS 2U  /* also send one short power of the ciphertext */
#define BATCHRSA_CLIENT_AIDED 4U    /* also send four long ones: milliseconds of work */
#define BATCHRSA_PUZZLES 8U         /* solve a hash puzzle first */
#define BATCHRSA_ALL_MODES 15U

#define BATCHRSA_MAX_PUZZLE_BITS 32

/* Start from BATCHRSA_COOPERATIVE_OPTIONS_INIT: later releases add fields at the end. */
struct batchrsa_cooperative_options {
    size_t struct_size;
    uint32_t modes;
    /* The least exponent to accept. Anybody on the path can assign it: nothing has signed it. */
    uint32_t min_exponent;
    /* A harder puzzle fails the handshake. n bits hold SSL_connect() for up to 2^n hashes. */
    uint32_t max_puzzle_bits;
    uint32_t reserved; /* 0 */
};

/* clang-format off */
#define BATCHRSA_COOPERATIVE_OPTIONS_INIT \
    {sizeof(struct batchrsa_cooperative_options), BATCHRSA_ALL_MODES, 65537, 20, 0}
/* clang-format on */

/*
 * Makes a client's context; free it with SSL_CTX_free(). NULL options mean the defaults above.
 * Returns NULL on failure.
 *
 * The context verifies the server's chain, and speaks TLS 1.2 with RSA key exchange and AES-GCM.
 * The caller adds its CAs and the server's name, and may change any setting: a handshake with
 * another key exchange is an ordinary one. Set an info callback before a handshake, not during it.
 *
 * The context lives in a library context of ours, which has OpenSSL's default provider and does not
 * load those that openssl.cnf names.
 */
BATCHRSA_COOPERATIVE_API SSL_CTX *
batchrsa_cooperative_context(const struct batchrsa_cooperative_options *options);

/* What the server asked for. A field is 0 unless its mode is among the modes. */
struct batchrsa_cooperative_terms {
    uint32_t modes;
    uint32_t exponent;
    uint32_t sibling_exponent;
    uint32_t puzzle_bits;
};

/*
 * The terms of the connection's last handshake, valid until its next one or SSL_free(). Never NULL:
 * after an ordinary or a resumed handshake, all is 0.
 */
BATCHRSA_COOPERATIVE_API const struct batchrsa_cooperative_terms *
batchrsa_cooperative_terms(const SSL *ssl);

#ifdef __cplusplus
}
#endif

#endif
