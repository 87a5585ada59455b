/*
 * The OpenSSL 3 functions that the shared files call, for the arguments that
 * they pass. The build includes this header before every source file.
 */

#ifndef NGX_BATCHRSA_COMPAT_H
#define NGX_BATCHRSA_COMPAT_H


#include <nginx.h>
#include <openssl/ssl.h>

#include "formats/boringssl_compat.h"


/* Before 1.27.2, nginx has no cache through which to load a reference. */

#if (nginx_version < 1027002)
#error on AWS-LC, use nginx 1.29.2 or later
#endif


#define SSL_get_tlsext_status_ocsp_resp(ssl_conn, response)                    \
    SSL_get_tlsext_status_ocsp_resp(ssl_conn, (const uint8_t **) (response))


/* name is "RSA" or "RSA-PSS". */

static inline int
EVP_PKEY_is_a(const EVP_PKEY *key, const char *name)
{
    return EVP_PKEY_id(key)
           == (strcmp(name, "RSA") == 0 ? EVP_PKEY_RSA : EVP_PKEY_RSA_PSS);
}


/* name is "n". */

static inline int
EVP_PKEY_get_bn_param(const EVP_PKEY *key, const char *name, BIGNUM **value)
{
    const RSA *rsa;

    rsa = strcmp(name, "n") == 0 ? EVP_PKEY_get0_RSA(key) : NULL;
    *value = rsa ? BN_dup(RSA_get0_n(rsa)) : NULL;

    return *value != NULL;
}


/* bio must be seekable. Skips a UTF-8 byte order mark, as OpenSSL does. */

static inline int
PEM_bytes_read_bio_secmem(uint8_t **der, long *size, char **found_label,
                          const char *label, BIO *bio,
                          pem_password_cb *callback, void *data)
{
    char mark[3];

    if (BIO_read(bio, mark, sizeof(mark)) != sizeof(mark)
        || memcmp(mark, "\xEF\xBB\xBF", sizeof(mark)) != 0)
    {
        (void) BIO_reset(bio);
    }

    return PEM_bytes_read_bio(der, size, found_label, label, bio, callback,
                              data);
}


#endif /* NGX_BATCHRSA_COMPAT_H */
