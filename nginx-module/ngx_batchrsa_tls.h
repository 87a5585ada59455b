/*
 * What the directory of a TLS library implements: openssl/ or aws-lc/.
 * The build links one such directory, and no other file includes its headers.
 *
 * The library's callbacks create a handshake with
 * ngx_batchrsa_create_handshake(), and give it an ngx_batchrsa_driver_t, which
 * is the rest of the interface.
 */

#ifndef NGX_BATCHRSA_TLS_H
#define NGX_BATCHRSA_TLS_H


#include "ngx_batchrsa.h"


/* The size of a Unix socket's path, with its terminating zero. */
#define NGX_BATCHRSA_SOCKET_SIZE sizeof(((struct sockaddr_un *) NULL)->sun_path)


/* In the master, before a configuration is read: makes references loadable. */
[[nodiscard]] ngx_int_t ngx_batchrsa_tls_init(ngx_log_t *log);

/* At the start of an http, stream or mail block, before it has any SSL_CTX. */
[[nodiscard]] ngx_int_t ngx_batchrsa_tls_begin_block(ngx_conf_t *cf);

/* Installs the library's callbacks on conf->ssl_conf.ssl->ctx. */
[[nodiscard]] ngx_int_t ngx_batchrsa_tls_hook(ngx_conf_t          *cf,
                                              ngx_batchrsa_conf_t *conf);

/* In each worker, before it accepts connections. */
void ngx_batchrsa_tls_init_process(void);

/* The key may be NULL. */
[[nodiscard]] ngx_uint_t ngx_batchrsa_tls_is_reference(const EVP_PKEY *key);

/* Copies the socket that a reference names. NGX_DECLINED for any other key. */
[[nodiscard]] ngx_int_t
ngx_batchrsa_tls_get_socket(const EVP_PKEY *key,
                            char path[static NGX_BATCHRSA_SOCKET_SIZE]);

/* Adds ssl->ctx's certificates to identities, one for each type of key. */
[[nodiscard]] ngx_int_t
ngx_batchrsa_tls_list_certificates(ngx_ssl_t *ssl, ngx_array_t *identities);

/* For a server with several members, before stapling is set up. */
[[nodiscard]] ngx_int_t
ngx_batchrsa_tls_prepare_rotation(ngx_batchrsa_conf_t *conf);

/* Replaces the connection's certificate of the same type, and selects it. */
[[nodiscard]] ngx_int_t
ngx_batchrsa_tls_use_identity(ngx_connection_t *c, ngx_batchrsa_conf_t *conf,
                              ngx_batchrsa_identity_t *identity);

/* A core module with the "batchrsa_speedups" directive. */
extern ngx_module_t ngx_batchrsa_speedups_module;


#endif /* NGX_BATCHRSA_TLS_H */
