/*
 * Applies admission in OpenSSL's callbacks, so that a full handshake is
 * rejected before its key exchange. A client that accepts a key which nginx
 * holds gets that.
 */

#ifndef NGX_BATCHRSA_SCREENING_H
#define NGX_BATCHRSA_SCREENING_H


#include "ngx_batchrsa_openssl.h"


/* Whether OpenSSL may use the cipher or, if that is NULL, a signature
 * algorithm. */
[[nodiscard]] int ngx_batchrsa_screen_algorithm(SSL                 *ssl_conn,
                                                ngx_batchrsa_conf_t *conf,
                                                const SSL_CIPHER    *cipher);

/* When OpenSSL has failed the handshake, and before nginx logs that. */
void ngx_batchrsa_explain_failure(ngx_batchrsa_handshake_t *hs,
                                  ngx_batchrsa_conf_t      *conf);


#endif /* NGX_BATCHRSA_SCREENING_H */
