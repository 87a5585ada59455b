/* Stacks on which a call into OpenSSL can pause. */

#ifndef NGX_BATCHRSA_FIBER_H
#define NGX_BATCHRSA_FIBER_H


#include "ngx_batchrsa.h"


typedef struct ngx_batchrsa_fiber_s ngx_batchrsa_fiber_t;

typedef void (*ngx_batchrsa_fiber_pt)(void *data);


[[nodiscard]] ngx_batchrsa_fiber_t *
ngx_batchrsa_fiber_get(ngx_batchrsa_fiber_pt handler, void *data,
                       ngx_log_t *log);

/* NGX_AGAIN if it paused; NGX_OK if its handler returned, which releases it. */
[[nodiscard]] ngx_int_t ngx_batchrsa_fiber_run(ngx_batchrsa_fiber_t *fiber);
void                    ngx_batchrsa_fiber_pause(ngx_batchrsa_fiber_t *fiber);

/* From a fiber: calls the handler on nginx's stack. */
void ngx_batchrsa_fiber_call_out(ngx_batchrsa_fiber_t *fiber,
                                 ngx_batchrsa_fiber_pt handler, void *data);

/* From a fiber: ends it, as if its handler had returned. */
[[noreturn]] void ngx_batchrsa_fiber_exit(ngx_batchrsa_fiber_t *fiber);


#endif /* NGX_BATCHRSA_FIBER_H */
