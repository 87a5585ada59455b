/*
 * Which handshakes a server lets use the daemon: "batchrsa_max_waiting", and
 * the extension in cooperative/. A function that returns NGX_DECLINED has
 * logged the reason and failed the handshake.
 */

#ifndef NGX_BATCHRSA_ADMISSION_H
#define NGX_BATCHRSA_ADMISSION_H


#include "ngx_batchrsa_state.h"


[[nodiscard]] ngx_uint_t ngx_batchrsa_is_overloaded(ngx_batchrsa_conf_t *conf);

/* Logs that too many handshakes wait, and fails this one. */
void ngx_batchrsa_reject_overload(ngx_batchrsa_handshake_t *hs,
                                  ngx_batchrsa_conf_t      *conf);

/* Before the TLS library selects a certificate. */
[[nodiscard]] ngx_int_t ngx_batchrsa_admit_hello(ngx_batchrsa_handshake_t *hs,
                                                 ngx_batchrsa_conf_t *conf);

/* After it has selected a reference: rotates the family. May fail the
 * handshake. */
void ngx_batchrsa_present_certificate(ngx_batchrsa_handshake_t *hs,
                                      ngx_batchrsa_conf_t      *conf);

/* Before the request goes to the daemon. The extension may change it. */
[[nodiscard]] ngx_int_t
ngx_batchrsa_admit_request(ngx_batchrsa_handshake_t *hs,
                           ngx_batchrsa_conf_t      *conf,
                           struct batchrsa_request  *request);


#endif /* NGX_BATCHRSA_ADMISSION_H */
