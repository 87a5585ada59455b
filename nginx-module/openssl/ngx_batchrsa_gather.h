/* Batches the X25519 agreements of one iteration of the event loop. */

#ifndef NGX_BATCHRSA_GATHER_H
#define NGX_BATCHRSA_GATHER_H


#include "ngx_batchrsa.h"


/* The agreements that are worth a pass. With 0, none are gathered. */
extern ngx_uint_t ngx_batchrsa_gather_fewest;

void ngx_batchrsa_gather(SSL *ssl_conn, ngx_batchrsa_conf_t *conf, int where);


#endif /* NGX_BATCHRSA_GATHER_H */
