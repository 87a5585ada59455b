/*
 * A QUIC handshake that the module runs. nginx calls the TLS library in the
 * middle of a datagram, and from static buffers, so that call cannot pause: the
 * module makes the next one itself. The library's callbacks queue the flight
 * whoever calls, and the client's response brings nginx back.
 */

#ifndef NGX_BATCHRSA_QUIC_H
#define NGX_BATCHRSA_QUIC_H


#include "ngx_batchrsa_state.h"


/* Sets hs->quic if the connection is QUIC. */
[[nodiscard]] ngx_int_t ngx_batchrsa_quic_init(ngx_batchrsa_handshake_t *hs);

/* While muted, nginx does not enter the TLS library. Both ignore TCP. */
void ngx_batchrsa_quic_mute(ngx_batchrsa_handshake_t *hs);
void ngx_batchrsa_quic_unmute(ngx_batchrsa_handshake_t *hs);

/* Returns NGX_AGAIN or NGX_ERROR: the client has yet to see our flight. */
[[nodiscard]] ngx_int_t ngx_batchrsa_quic_continue(ngx_connection_t *c);

void ngx_batchrsa_quic_close(ngx_connection_t *c);


#endif /* NGX_BATCHRSA_QUIC_H */
