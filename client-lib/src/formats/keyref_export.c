/* Converts a keyref to an EVP_PKEY or to PEM. Requires OpenSSL 3 or later. */
#include <string.h>

#include <openssl/asn1t.h>
#include <openssl/core_names.h>
#include <openssl/param_build.h>
#include <openssl/pem.h>

#include "keyref.h"

static bool push_restrictions(OSSL_PARAM_BLD *builder, const struct keyref_pss *pss)
{
    return pss->hash == BATCHRSA_HASH_UNSET ||
           (OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_RSA_DIGEST,
                                            hash_by_id(pss->hash)->openssl_name, 0) &&
            OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_RSA_MGF1_DIGEST,
                                            hash_by_id(pss->mgf1_hash)->openssl_name, 0) &&
            OSSL_PARAM_BLD_push_int(builder, OSSL_PKEY_PARAM_RSA_PSS_SALTLEN,
                                    pss->min_salt_length));
}

static OSSL_PARAM *build_rsa_params(const struct keyref *ref, OSSL_PARAM_BLD *builder)
{
    OSSL_PARAM *params = NULL;
    BIGNUM *modulus = BN_bin2bn(ref->modulus, (int)ref->modulus_size, NULL);
    BIGNUM *exponent = BN_bin2bn(ref->exponent, (int)ref->exponent_size, NULL);
    if (modulus != NULL && exponent != NULL &&
        OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, modulus) &&
        OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, exponent) &&
        push_restrictions(builder, &ref->pss)) {
        params = OSSL_PARAM_BLD_to_param(builder);
    }
    BN_free(modulus);
    BN_free(exponent);
    return params;
}

/* The result points into ref. */
static OSSL_PARAM *build_point_params(const struct keyref *ref, OSSL_PARAM_BLD *builder)
{
    int curve = ref->type->curve;
    bool ok = (curve == 0 || OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME,
                                                             OBJ_nid2sn(curve), 0)) &&
              OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, ref->point,
                                               ref->point_size);
    return ok ? OSSL_PARAM_BLD_to_param(builder) : NULL;
}

EVP_PKEY *keyref_public_key_in(const struct keyref *ref, EVP_PKEY_CTX *maker)
{
    OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
    OSSL_PARAM *params = NULL;
    if (builder != NULL) {
        params =
            ref->point_size > 0 ? build_point_params(ref, builder) : build_rsa_params(ref, builder);
    }
    EVP_PKEY *key = NULL;
    if (params != NULL && maker != NULL && EVP_PKEY_fromdata_init(maker) > 0) {
        EVP_PKEY_fromdata(maker, &key, EVP_PKEY_PUBLIC_KEY, params);
    }
    OSSL_PARAM_free(params);
    OSSL_PARAM_BLD_free(builder);
    EVP_PKEY_CTX_free(maker);
    return key;
}

EVP_PKEY *keyref_public_key(const struct keyref *ref)
{
    return keyref_public_key_in(ref, EVP_PKEY_CTX_new_from_name(NULL, ref->type->name, NULL));
}

typedef struct {
    ASN1_UTF8STRING *magic;
    int32_t version;
    X509_PUBKEY *public_key;
    ASN1_OCTET_STRING *socket;
} reference;

/* clang-format off */
ASN1_SEQUENCE(reference) = {
    ASN1_SIMPLE(reference, magic, ASN1_UTF8STRING),
    ASN1_EMBED(reference, version, INT32),
    ASN1_SIMPLE(reference, public_key, X509_PUBKEY),
    ASN1_SIMPLE(reference, socket, ASN1_OCTET_STRING),
} static_ASN1_SEQUENCE_END(reference)

bool keyref_write_pem(const struct keyref *ref, BIO *out)
/* clang-format on */
{
    reference fields = {
        .magic = ASN1_UTF8STRING_new(),
        .version = ref->type->version,
        .public_key = keyref_make_key_info(ref, false),
        .socket = ASN1_OCTET_STRING_new(),
    };
    uint8_t *der = NULL;
    int size = 0;
    if (fields.magic != NULL && fields.public_key != NULL && fields.socket != NULL &&
        ASN1_OCTET_STRING_set(fields.magic, (const uint8_t *)KEYREF_MAGIC,
                              (int)strlen(KEYREF_MAGIC)) &&
        ASN1_OCTET_STRING_set(fields.socket, (const uint8_t *)ref->socket,
                              (int)strlen(ref->socket))) {
        size = ASN1_item_i2d((ASN1_VALUE *)&fields, &der, ASN1_ITEM_rptr(reference));
    }
    bool ok = size > 0 && PEM_write_bio(out, KEYREF_PEM_LABEL, "", der, size) > 0;
    OPENSSL_free(der);
    ASN1_UTF8STRING_free(fields.magic);
    X509_PUBKEY_free(fields.public_key);
    ASN1_OCTET_STRING_free(fields.socket);
    return ok;
}
