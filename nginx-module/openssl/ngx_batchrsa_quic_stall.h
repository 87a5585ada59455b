/*
 * Stalls a QUIC handshake. Where nginx emulates OpenSSL's QUIC interface there
 * is a write to stall, as over TCP. The native interface of OpenSSL 3.5 has
 * none.
 */

#ifndef NGX_BATCHRSA_QUIC_STALL_H
#define NGX_BATCHRSA_QUIC_STALL_H


#include "ngx_batchrsa_openssl.h"


[[nodiscard]] ngx_uint_t
ngx_batchrsa_can_stall_quic(ngx_batchrsa_handshake_t *hs);

/*
 * For each info callback in the state "armed". NGX_OK: OpenSSL is returning to
 * nginx. NGX_ERROR: the stall did not work. NGX_DECLINED: neither, so far.
 */
[[nodiscard]] ngx_int_t ngx_batchrsa_stall_quic(ngx_batchrsa_handshake_t *hs,
                                                int where);


#endif /* NGX_BATCHRSA_QUIC_STALL_H */
