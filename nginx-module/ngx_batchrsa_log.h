/* Rate-limited messages about handshakes that fail or block. */

#ifndef NGX_BATCHRSA_LOG_H
#define NGX_BATCHRSA_LOG_H


#include "ngx_batchrsa_peer.h"


/* upstream_key is the key's name in a connection to an upstream, or NULL. */
void ngx_batchrsa_log_failure(ngx_connection_t *c, ngx_batchrsa_conf_t *conf,
                              ngx_batchrsa_call_t *call,
                              ngx_str_t           *upstream_key);

/* limit is the value of "batchrsa_max_waiting" in effect. */
void ngx_batchrsa_log_overload(ngx_connection_t *c, ngx_batchrsa_conf_t *conf,
                               ngx_uint_t limit);

void ngx_batchrsa_log_blocking(ngx_connection_t *c, ngx_batchrsa_conf_t *conf);
void ngx_batchrsa_log_flush(void);


#endif /* NGX_BATCHRSA_LOG_H */
