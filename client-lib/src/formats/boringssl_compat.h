/* The OpenSSL names that the key parsers use, for AWS-LC and BoringSSL. Empty on OpenSSL. */
#ifndef CLIENT_LIB_BORINGSSL_COMPAT_H
#define CLIENT_LIB_BORINGSSL_COMPAT_H

#include <openssl/pem.h>

#if defined(OPENSSL_IS_AWSLC) || defined(OPENSSL_IS_BORINGSSL)

#include <string.h>

#define static_ASN1_SEQUENCE_END ASN1_SEQUENCE_END

/* These libraries wipe every allocation when it is freed, so they need no flags. */
#define PEM_FLAG_SECURE 0
#define PEM_FLAG_EAY_COMPATIBLE 0
#define OPENSSL_secure_free OPENSSL_free

/* in must be a memory BIO. Skips a UTF-8 byte order mark, as OpenSSL does. */
static inline int PEM_read_bio_ex(BIO *in, char **label, char **header, uint8_t **der, long *size,
                                  [[maybe_unused]] unsigned flags)
{
    char mark[3];
    char *text = nullptr;
    if (BIO_get_mem_data(in, &text) >= (long)sizeof mark &&
        memcmp(text, "\xEF\xBB\xBF", sizeof mark) == 0) {
        BIO_read(in, mark, sizeof mark);
    }
    return PEM_read_bio(in, label, header, der, size);
}

static inline void *ASN1_TYPE_unpack_sequence(const ASN1_ITEM *item, const ASN1_TYPE *value)
{
    return value != nullptr && ASN1_TYPE_get(value) == V_ASN1_SEQUENCE
               ? ASN1_item_unpack(value->value.sequence, item)
               : nullptr;
}

#endif

#endif
