/* An OCSP staple for each member of a family. */

#ifndef NGX_BATCHRSA_STAPLING_H
#define NGX_BATCHRSA_STAPLING_H


#include "ngx_batchrsa.h"


[[nodiscard]] ngx_int_t ngx_batchrsa_defer_stapling(ngx_conf_t          *cf,
                                                    ngx_batchrsa_conf_t *conf,
                                                    ngx_batchrsa_conf_t *prev);
[[nodiscard]] ngx_int_t ngx_batchrsa_init_stapling(ngx_conf_t          *cf,
                                                   ngx_batchrsa_conf_t *conf);


#endif /* NGX_BATCHRSA_STAPLING_H */
