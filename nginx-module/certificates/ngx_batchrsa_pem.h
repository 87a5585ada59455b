/* Reads the files that a server names as its certificates and keys. */

#ifndef NGX_BATCHRSA_PEM_H
#define NGX_BATCHRSA_PEM_H


#include "ngx_batchrsa.h"


typedef STACK_OF(X509) ngx_batchrsa_chain_t;

/* The first block with the label. NGX_DECLINED if the file has none. */
[[nodiscard]] ngx_int_t ngx_batchrsa_read_der(ngx_conf_t *cf, ngx_str_t name,
                                              char *label, u_char **der,
                                              long *size);

/* The certificate, and then its issuers. */
[[nodiscard]] ngx_batchrsa_chain_t *
ngx_batchrsa_read_chain(ngx_conf_t *cf, ngx_str_t name, ngx_uint_t flags);

/* Leaves the key NULL if only nginx can load it, which no reference needs. */
[[nodiscard]] ngx_int_t ngx_batchrsa_read_key(ngx_conf_t *cf, ngx_str_t name,
                                              ngx_uint_t flags, EVP_PKEY **key);


#endif /* NGX_BATCHRSA_PEM_H */
