/* The "batchrsa_batch_delay" directive, and its value for a connection. */

#ifndef NGX_BATCHRSA_BATCH_DELAY_H
#define NGX_BATCHRSA_BATCH_DELAY_H


#include "ngx_batchrsa.h"


char *ngx_batchrsa_set_batch_delay(ngx_conf_t *cf, ngx_command_t *cmd,
                                   void *data);

struct batchrsa_batch_delay
ngx_batchrsa_get_batch_delay(ngx_connection_t *c, ngx_batchrsa_conf_t *conf);


#endif /* NGX_BATCHRSA_BATCH_DELAY_H */
