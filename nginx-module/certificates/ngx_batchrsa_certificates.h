/* Reads and checks a server's certificates, before nginx loads them. */

#ifndef NGX_BATCHRSA_CERTIFICATES_H
#define NGX_BATCHRSA_CERTIFICATES_H


#include "ngx_batchrsa.h"


[[nodiscard]] ngx_int_t
ngx_batchrsa_read_certificates(ngx_conf_t *cf, ngx_batchrsa_conf_t *conf);


#endif /* NGX_BATCHRSA_CERTIFICATES_H */
