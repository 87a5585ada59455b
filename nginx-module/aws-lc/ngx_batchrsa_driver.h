/*
 * Pauses a handshake on AWS-LC, whose key method may return "retry". The first
 * retry is the stall. The driver then runs only the operation, so every call
 * into the handshake over TCP is nginx's own.
 */

#ifndef NGX_BATCHRSA_DRIVER_H
#define NGX_BATCHRSA_DRIVER_H


#include "ngx_batchrsa_handshake.h"


extern const ngx_batchrsa_driver_t ngx_batchrsa_aws_lc_driver;

/* Once in a process. */
[[nodiscard]] ngx_int_t ngx_batchrsa_init_driver(ngx_log_t *log);

/*
 * The connection's key must be a reference. Replaces it with the key method.
 * hello_version is ClientHello.legacy_version, or 0 if nginx is the client.
 */
void ngx_batchrsa_arm_key_method(ngx_batchrsa_handshake_t *hs,
                                 uint16_t                  hello_version);

/* Replaces SSL_get_error(), since nginx treats a key method's retry as fatal.
 */
[[nodiscard]] int ngx_batchrsa_get_ssl_error(const SSL *ssl_conn, int rc);


#endif /* NGX_BATCHRSA_DRIVER_H */
