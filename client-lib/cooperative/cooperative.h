/*
 * What the client's files share.
 *
 * hello.c makes the offer and checks the server's terms. When OpenSSL encrypts the premaster, it
 * calls the provider in cipher_hook.c, and sends whatever exchange.c writes.
 */
#ifndef COOPERATIVE_COOPERATIVE_H
#define COOPERATIVE_COOPERATIVE_H

#include <openssl/core.h>

#include "cooperative/wire.h"

#define COOPERATIVE_PROVIDER_NAME "batchrsa-cooperative"

/* Our RSA cipher comes before OpenSSL's, and our RSA keys, which are empty, after OpenSSL's. */
#define COOPERATIVE_PROPERTIES "?batchrsa.exchange=yes,?batchrsa.empty!=yes"

enum cooperative_reason {
    COOPERATIVE_BAD_OPTIONS = 1,
    COOPERATIVE_BAD_TERMS,
    COOPERATIVE_BAD_EXPONENT,
    COOPERATIVE_BAD_VECTOR,
    COOPERATIVE_PUZZLE_TOO_HARD,
    COOPERATIVE_NO_SOLUTION,
    COOPERATIVE_KEY_TOO_LARGE,
    COOPERATIVE_LOST_HANDSHAKE,
};

/* ---- library.c ---- */

extern OSSL_LIB_CTX *cooperative_library;

/* Call it once, before cooperative_fail(). */
void cooperative_load_error_strings(void);

/* Puts the reason on OpenSSL's error queue, and returns false. */
bool cooperative_fail(enum cooperative_reason reason);

/* ---- hello.c ---- */

struct handshake {
    SSL *ssl;
    struct batchrsa_cooperative_options options;
    void (*next_info_callback)(const SSL *ssl, int where, int result);
    uint8_t offer[WIRE_OFFER_SIZE];
    struct wire_terms terms;
};

/* Once in a process. */
[[nodiscard]] bool hello_init(void);
[[nodiscard]] bool hello_attach(SSL_CTX *context,
                                const struct batchrsa_cooperative_options *options);

/* The handshake whose next message this thread is writing, or NULL. */
const struct handshake *hello_writing(void);

/* ---- cipher_hook.c ---- */

OSSL_provider_init_fn cooperative_provider_init;

/* ---- exchange.c ---- */

/* Writes the ClientKeyExchange's body. *size is the room in out; with a NULL out, only sets it. */
[[nodiscard]] bool exchange_write(const struct handshake *handshake, const uint8_t *premaster,
                                  size_t premaster_size, uint8_t *out, size_t *size);

/* ---- powers.c ---- */

/* Writes base^vector[i] for each i, each as long as the modulus. All these numbers are public. */
[[nodiscard]] bool powers_write_var(uint8_t *out, const BIGNUM *base,
                                    BIGNUM *const vector[AIDED_POWERS], const BIGNUM *modulus,
                                    BN_CTX *scratch);

#endif
