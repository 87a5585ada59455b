/* Follows OpenSSL's selection of a certificate, as a server and as a client. */

#ifndef NGX_BATCHRSA_SELECTION_H
#define NGX_BATCHRSA_SELECTION_H


#include "ngx_batchrsa_openssl.h"


/* From the info callback. */
void ngx_batchrsa_track_selection(SSL *ssl_conn, ngx_batchrsa_conf_t *conf,
                                  int where);

/* Lua sets its own status callback during a handshake, so this may be repeated.
 */
void ngx_batchrsa_hook_status(SSL_CTX *ctx, ngx_batchrsa_conf_t *conf);


#endif /* NGX_BATCHRSA_SELECTION_H */
