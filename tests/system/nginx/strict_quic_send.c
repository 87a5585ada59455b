/*
 * Preloaded into nginx, simulates a release whose QUIC send callback fails the handshake when it
 * does not consume a message. The module cannot pause QUIC handshakes in such an nginx.
 */
#include <dlfcn.h>
#include <openssl/core.h>
#include <openssl/types.h>
#include <stddef.h>

/* Declared here, since headers before OpenSSL 3.5 lack them. */
enum {
    FUNCTION_CRYPTO_SEND = 2001,
    MAX_CALLBACK_COUNT = 16
};
typedef int send_callback(SSL *ssl, const unsigned char *data, size_t size, size_t *consumed,
                          void *argument);
int SSL_set_quic_tls_cbs(SSL *ssl, const OSSL_DISPATCH *callbacks, void *argument);

static send_callback *original_send;

static int send_or_fail(SSL *ssl, const unsigned char *data, size_t size, size_t *consumed,
                        void *argument)
{
    return original_send(ssl, data, size, consumed, argument) && *consumed == size;
}

int SSL_set_quic_tls_cbs(SSL *ssl, const OSSL_DISPATCH *callbacks, void *argument)
{
    OSSL_DISPATCH patched[MAX_CALLBACK_COUNT + 1] = {0};
    for (size_t i = 0; i < MAX_CALLBACK_COUNT && callbacks[i].function_id != 0; i++) {
        patched[i] = callbacks[i];
        if (patched[i].function_id == FUNCTION_CRYPTO_SEND) {
            original_send = (send_callback *)patched[i].function;
            patched[i].function = (void (*)(void))send_or_fail;
        }
    }
    int (*set_callbacks)(SSL *, const OSSL_DISPATCH *, void *) =
        dlsym(RTLD_NEXT, "SSL_set_quic_tls_cbs");
    return set_callbacks(ssl, patched, argument);
}
