/*
 * Pauses a handshake on OpenSSL, whose private operation cannot return "retry":
 * it runs on a fiber, and the provider's hook switches back to nginx's stack.
 *
 * Only the part between the two stalls runs there. Scripts must stay off the
 * fiber: QuickJS, for one, measures its depth from where nginx's stack began.
 */

#ifndef NGX_BATCHRSA_DRIVER_H
#define NGX_BATCHRSA_DRIVER_H


#include "ngx_batchrsa_handshake.h"
#include "ngx_batchrsa_openssl.h"


extern const ngx_batchrsa_driver_t ngx_batchrsa_openssl_driver;

/* The handshake that a private operation would now belong to, or NULL. */
extern ngx_batchrsa_handshake_t *ngx_batchrsa_current_handshake;

/* Calls handler(data) on nginx's stack, even from a fiber. */
void ngx_batchrsa_call_out(ngx_batchrsa_fiber_pt handler, void *data);


#endif /* NGX_BATCHRSA_DRIVER_H */
