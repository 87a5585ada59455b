/*
 * libbatchrsa-tls: an SSL_PRIVATE_KEY_METHOD for AWS-LC and BoringSSL, whose keys batchrsad holds.
 * It contains libbatchrsa. Build with `pkg-config --cflags --libs batchrsa-tls`, and link your TLS
 * library after it. See tls-adapter.md.
 *
 *   for each SSL_CTX      load the certificate, and no key
 *                         SSL_CTX_set_private_key_method(context, &batchrsa_tls_key_method)
 *   for each SSL          batchrsa_tls_attach()
 *   in the event loop     batchrsa_flush() and batchrsa_poll(), as batchrsa.h describes
 *
 * A handshake that needs the key returns SSL_ERROR_WANT_PRIVATE_KEY_OPERATION. Call it again after
 * the resume callback. An SSL and its client must be used by one thread at a time.
 */
#ifndef BATCHRSA_TLS_H
#define BATCHRSA_TLS_H

#include <openssl/ssl.h>

#include "batchrsa.h"

#if !defined(OPENSSL_IS_AWSLC) && !defined(OPENSSL_IS_BORINGSSL)
#error "batchrsa-tls.h requires the headers of AWS-LC or BoringSSL. OpenSSL uses the provider."
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Uses the daemon's key for the public key of SSL_get_certificate(). Never blocks. */
BATCHRSA_API extern const SSL_PRIVATE_KEY_METHOD batchrsa_tls_key_method;

/*
 * Runs inside batchrsa_poll() when the operation of ssl has succeeded, failed or timed out. It may
 * continue the handshake, free ssl, or schedule either.
 */
typedef void (*batchrsa_tls_resume_callback)(void *context, SSL *ssl);

/*
 * Makes ssl submit its operations to client, with that client's timeout and batch delay. client may
 * be NULL if a request callback selects one. A second call replaces the arguments of the first.
 *
 * SSL_free() cancels a pending operation, so client must be open until then.
 */
BATCHRSA_API enum batchrsa_error batchrsa_tls_attach(SSL *ssl, batchrsa_client *client,
                                                     batchrsa_tls_resume_callback resume,
                                                     void *context);

/*
 * Runs inside the handshake, with the context of batchrsa_tls_attach(), before each request is
 * submitted. It may replace *client, and the request's timeout_ms, batch_delay, client_version and
 * alternate_version. Any result but BATCHRSA_OK fails the handshake with that error.
 */
typedef enum batchrsa_error (*batchrsa_tls_request_callback)(void *context, SSL *ssl,
                                                             struct batchrsa_request *request,
                                                             batchrsa_client **client);

/* Optional; NULL removes the callback. Fails with BATCHRSA_ERROR_ARGUMENT if ssl is not attached.
 */
BATCHRSA_API enum batchrsa_error
batchrsa_tls_set_request_callback(SSL *ssl, batchrsa_tls_request_callback callback);

/* Returns 1 from the submission of a request until its resume callback or cancellation, else 0. */
BATCHRSA_API int batchrsa_tls_is_pending(const SSL *ssl);

/*
 * Cancels the operation of ssl, if it has one, and discards a result that the handshake has not
 * consumed. The resume callback does not run, and the handshake fails if it is continued.
 */
BATCHRSA_API void batchrsa_tls_cancel(SSL *ssl);

/*
 * Returns the error of the last operation of ssl: BATCHRSA_OK if none failed, or
 * BATCHRSA_ERROR_ARGUMENT if ssl is not attached. Unless detail is NULL, *detail becomes that
 * operation's batchrsa_error_detail(), or "". It is valid until the next operation or SSL_free().
 */
BATCHRSA_API enum batchrsa_error batchrsa_tls_get_error(const SSL *ssl, const char **detail);

#ifdef __cplusplus
}
#endif

#endif
