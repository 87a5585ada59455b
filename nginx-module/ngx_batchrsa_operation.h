/* A handshake's private operation, from the TLS library to the daemon and back.
 */

#ifndef NGX_BATCHRSA_OPERATION_H
#define NGX_BATCHRSA_OPERATION_H


#include "ngx_batchrsa_state.h"


/*
 * In the states "running", "blocking" and "rejected". The caller fills in the
 * request, the output buffer and the reference's socket.
 *
 * NGX_OK: the output is there. NGX_ERROR: the handshake must fail, and the
 * reason is logged. NGX_AGAIN: the driver pauses, keeps *call valid, and calls
 * ngx_batchrsa_finish_operation() when it next runs, unless it is aborted.
 */
[[nodiscard]] ngx_int_t
ngx_batchrsa_start_operation(ngx_batchrsa_handshake_t *hs,
                             ngx_batchrsa_call_t      *call);

/* Returns NGX_OK or NGX_ERROR, as above. */
[[nodiscard]] ngx_int_t
ngx_batchrsa_finish_operation(ngx_batchrsa_handshake_t *hs,
                              ngx_batchrsa_call_t      *call);

/* Aborts a paused handshake, and cancels its request if there is no response.
 */
void ngx_batchrsa_abort_operation(ngx_batchrsa_handshake_t *hs);


#endif /* NGX_BATCHRSA_OPERATION_H */
