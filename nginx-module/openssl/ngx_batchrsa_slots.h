/* OpenSSL's certificate slots, of which there is one for each type of key. */

#ifndef NGX_BATCHRSA_SLOTS_H
#define NGX_BATCHRSA_SLOTS_H


#include "ngx_batchrsa.h"


/* Both change the connection's current certificate. */
[[nodiscard]] ngx_uint_t ngx_batchrsa_has_reference(SSL *ssl_conn);
[[nodiscard]] ngx_int_t  ngx_batchrsa_drop_references(SSL        *ssl_conn,
                                                      ngx_pool_t *pool);


#endif /* NGX_BATCHRSA_SLOTS_H */
