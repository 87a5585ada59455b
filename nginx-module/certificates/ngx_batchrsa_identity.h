/* Certificates with their chains and keys, in arrays and in a connection. */

#ifndef NGX_BATCHRSA_IDENTITY_H
#define NGX_BATCHRSA_IDENTITY_H


#include "ngx_batchrsa.h"


/* A key's name as it may stand in a log. */
u_char    *ngx_batchrsa_printable_name(ngx_str_t *name);
ngx_uint_t ngx_batchrsa_is_rsa(EVP_PKEY *key);

/* Takes its own counts. Even on failure, all in the array are to be freed. */
[[nodiscard]] ngx_int_t ngx_batchrsa_add_identity(ngx_array_t *identities,
                                                  X509        *cert,
                                                  STACK_OF(X509) * chain,
                                                  EVP_PKEY *key);
void                    ngx_batchrsa_free_identities(ngx_array_t *identities);
void ngx_batchrsa_free_identity(ngx_batchrsa_identity_t *identity);


#endif /* NGX_BATCHRSA_IDENTITY_H */
