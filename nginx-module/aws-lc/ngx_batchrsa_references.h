/*
 * Key references on AWS-LC, which has no decoders to extend. nginx gets the
 * reference's public key in place of a private key, so AWS-LC compares it with
 * the certificate, and selects among certificates as usual.
 */

#ifndef NGX_BATCHRSA_REFERENCES_H
#define NGX_BATCHRSA_REFERENCES_H


#include "ngx_batchrsa_tls.h"


typedef struct {
    struct batchrsa_key_id id;
    char                   socket[NGX_BATCHRSA_SOCKET_SIZE];
} ngx_batchrsa_reference_t;


/* Replaces PEM_read_bio_PrivateKey(). result must be NULL for a reference. */
[[nodiscard]] EVP_PKEY *ngx_batchrsa_load_key(BIO *bio, EVP_PKEY **result,
                                              pem_password_cb *callback,
                                              void            *data);

/* Returns NULL for any other key, and for NULL. The result is never freed. */
[[nodiscard]] const ngx_batchrsa_reference_t *
ngx_batchrsa_find_reference(const EVP_PKEY *key);


#endif /* NGX_BATCHRSA_REFERENCES_H */
