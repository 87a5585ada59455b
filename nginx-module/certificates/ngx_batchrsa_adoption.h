/* Completes a server's lists of certificates, after nginx has loaded them. */

#ifndef NGX_BATCHRSA_ADOPTION_H
#define NGX_BATCHRSA_ADOPTION_H


#include "ngx_batchrsa.h"


[[nodiscard]] ngx_int_t
ngx_batchrsa_adopt_certificates(ngx_conf_t *cf, ngx_batchrsa_conf_t *conf);

/* If the key is a reference, adds its socket to conf->reference_sockets. */
[[nodiscard]] ngx_int_t
ngx_batchrsa_add_reference_socket(ngx_conf_t *cf, ngx_batchrsa_conf_t *conf,
                                  EVP_PKEY *key);


#endif /* NGX_BATCHRSA_ADOPTION_H */
