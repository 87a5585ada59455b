/* Starts speedups/ in each worker. */

#ifndef NGX_BATCHRSA_SPEEDUPS_H
#define NGX_BATCHRSA_SPEEDUPS_H


#include "ngx_batchrsa.h"


/* For each server with "batchrsa on". */
void ngx_batchrsa_want_speedups(ngx_cycle_t *cycle);


#endif /* NGX_BATCHRSA_SPEEDUPS_H */
