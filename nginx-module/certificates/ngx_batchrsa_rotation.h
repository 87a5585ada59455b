/* Gives each handshake the next certificate of the server's family. */

#ifndef NGX_BATCHRSA_ROTATION_H
#define NGX_BATCHRSA_ROTATION_H


#include "ngx_batchrsa.h"


/* Returns the member whose X509 is the connection's certificate, or NULL. */
[[nodiscard]] ngx_batchrsa_identity_t *
ngx_batchrsa_find_member(ngx_batchrsa_conf_t *conf, SSL *ssl_conn);

/* The TLS library has chosen RSA or RSA-PSS, so the member has the same type.
 */
[[nodiscard]] ngx_int_t
ngx_batchrsa_rotate_certificate(ngx_connection_t *c, ngx_batchrsa_conf_t *conf,
                                ngx_uint_t pss);


#endif /* NGX_BATCHRSA_ROTATION_H */
