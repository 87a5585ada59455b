/* RSA and RSA-PSS public keys. */
#include <string.h>

#include <openssl/asn1t.h>
#include <openssl/bn.h>
#include <openssl/rsa.h>
#include <openssl/x509.h>

#include "asn1_string.h"
#include "boringssl_compat.h"
#include "keyref.h"

enum {
    DEFAULT_SALT_LENGTH = 20, /* RFC 8017, A.2.3; there the hashes default to SHA-1 */
};

typedef struct {
    ASN1_INTEGER *modulus;
    ASN1_INTEGER *exponent;
} rsa_numbers;

/* clang-format off */
ASN1_SEQUENCE(rsa_numbers) = {
    ASN1_SIMPLE(rsa_numbers, modulus, ASN1_INTEGER),
    ASN1_SIMPLE(rsa_numbers, exponent, ASN1_INTEGER),
} static_ASN1_SEQUENCE_END(rsa_numbers)

/* Copies a positive odd number of at most KEYREF_MAX_NUMBER_BYTES. Returns its size, or else 0. */
static size_t copy_number(const ASN1_INTEGER *number, uint8_t *output)
/* clang-format on */
{
    const uint8_t *bytes = ASN1_STRING_get0_data(number);
    size_t size = ASN1_STRING_get_length(number);
    if (ASN1_STRING_type(number) != V_ASN1_INTEGER || size == 0 || size > KEYREF_MAX_NUMBER_BYTES ||
        bytes[size - 1] % 2 == 0) {
        return 0;
    }
    memcpy(output, bytes, size);
    return size;
}

/* ---- An RSA-PSS key's restrictions. DER leaves out each one that has its default value. ---- */

static X509_ALGOR *name_hash(enum batchrsa_hash hash)
{
    X509_ALGOR *name = X509_ALGOR_new();
    if (!X509_ALGOR_set0(name, OBJ_nid2obj(hash_by_id(hash)->nid), V_ASN1_NULL, NULL)) {
        X509_ALGOR_free(name);
        return NULL;
    }
    return name;
}

static X509_ALGOR *name_mask(enum batchrsa_hash hash)
{
    X509_ALGOR *inner = name_hash(hash);
    ASN1_STRING *packed =
        inner != NULL ? ASN1_item_pack(inner, ASN1_ITEM_rptr(X509_ALGOR), NULL) : NULL;
    X509_ALGOR_free(inner);
    X509_ALGOR *name = packed != NULL ? X509_ALGOR_new() : NULL;
    if (!X509_ALGOR_set0(name, OBJ_nid2obj(NID_mgf1), V_ASN1_SEQUENCE, packed)) {
        X509_ALGOR_free(name);
        ASN1_STRING_free(packed);
        return NULL;
    }
    return name;
}

static ASN1_STRING *pack_restrictions(const struct keyref_pss *pss)
{
    RSA_PSS_PARAMS *fields = RSA_PSS_PARAMS_new();
    bool ok = fields != NULL;
    if (ok && pss->hash != BATCHRSA_SHA1) {
        fields->hashAlgorithm = name_hash(pss->hash);
        ok = fields->hashAlgorithm != NULL;
    }
    if (ok && pss->mgf1_hash != BATCHRSA_SHA1) {
        fields->maskGenAlgorithm = name_mask(pss->mgf1_hash);
        ok = fields->maskGenAlgorithm != NULL;
    }
    if (ok && pss->min_salt_length != DEFAULT_SALT_LENGTH) {
        fields->saltLength = ASN1_INTEGER_new();
        ok = fields->saltLength != NULL &&
             ASN1_INTEGER_set(fields->saltLength, pss->min_salt_length);
    }
    ASN1_STRING *packed = ok ? ASN1_item_pack(fields, ASN1_ITEM_rptr(RSA_PSS_PARAMS), NULL) : NULL;
    RSA_PSS_PARAMS_free(fields);
    return packed;
}

/* These two give BATCHRSA_HASH_UNSET for what PSS in the daemon does not have. */
static enum batchrsa_hash read_hash(const X509_ALGOR *name)
{
    const struct hash *hash = hash_by_nid(name != NULL ? OBJ_obj2nid(name->algorithm) : NID_sha1);
    return hash != NULL && hash != HASH(MD5_SHA1) ? (enum batchrsa_hash)hash->id
                                                  : BATCHRSA_HASH_UNSET;
}

static enum batchrsa_hash read_mask(const X509_ALGOR *name)
{
    if (name == NULL) {
        return BATCHRSA_SHA1;
    }
    X509_ALGOR *inner = OBJ_obj2nid(name->algorithm) == NID_mgf1
                            ? ASN1_TYPE_unpack_sequence(ASN1_ITEM_rptr(X509_ALGOR), name->parameter)
                            : NULL;
    enum batchrsa_hash hash = inner != NULL ? read_hash(inner) : BATCHRSA_HASH_UNSET;
    X509_ALGOR_free(inner);
    return hash;
}

static bool read_restrictions(struct keyref_pss *pss, const ASN1_TYPE *packed)
{
    RSA_PSS_PARAMS *fields = ASN1_TYPE_unpack_sequence(ASN1_ITEM_rptr(RSA_PSS_PARAMS), packed);
    if (fields == NULL) {
        return false;
    }
    long salt =
        fields->saltLength != NULL ? ASN1_INTEGER_get(fields->saltLength) : DEFAULT_SALT_LENGTH;
    bool usual_trailer =
        fields->trailerField == NULL || ASN1_INTEGER_get(fields->trailerField) == 1;
    pss->hash = read_hash(fields->hashAlgorithm);
    pss->mgf1_hash = read_mask(fields->maskGenAlgorithm);
    pss->min_salt_length = (int)salt;
    RSA_PSS_PARAMS_free(fields);
    return pss->hash != BATCHRSA_HASH_UNSET && pss->mgf1_hash != BATCHRSA_HASH_UNSET && salt >= 0 &&
           salt < KEYREF_MAX_NUMBER_BYTES && usual_trailer;
}

/* ---- Public keys ---- */

static bool read_key(struct keyref *ref, const ASN1_TYPE *parameter, const ASN1_BIT_STRING *key)
{
    rsa_numbers *numbers = ASN1_item_unpack(key, ASN1_ITEM_rptr(rsa_numbers));
    if (numbers != NULL) {
        ref->modulus_size = copy_number(numbers->modulus, ref->modulus);
        ref->exponent_size = copy_number(numbers->exponent, ref->exponent);
    }
    bool ok = ref->modulus_size > 0 && ref->exponent_size > 0;
    if (ok) {
        ref->bits = 8 * (unsigned)(ref->modulus_size - 1) + BN_num_bits_word(ref->modulus[0]);
    }
    ASN1_item_free((ASN1_VALUE *)numbers, ASN1_ITEM_rptr(rsa_numbers));
    ref->pss.only = ref->type == &key_type_pss;
    return ok && (!ref->pss.only || parameter == NULL || read_restrictions(&ref->pss, parameter));
}

/* On success, info owns numbers. */
static bool fill_key_info(X509_PUBKEY *info, const struct keyref_pss *pss, uint8_t *numbers,
                          int size)
{
    ASN1_OBJECT *type = OBJ_nid2obj(pss->only ? NID_rsassaPss : NID_rsaEncryption);
    if (pss->hash == BATCHRSA_HASH_UNSET) {
        return X509_PUBKEY_set0_param(info, type, pss->only ? V_ASN1_UNDEF : V_ASN1_NULL, NULL,
                                      numbers, size);
    }
    ASN1_STRING *packed = pack_restrictions(pss);
    if (packed == NULL ||
        !X509_PUBKEY_set0_param(info, type, V_ASN1_SEQUENCE, packed, numbers, size)) {
        ASN1_STRING_free(packed);
        return false;
    }
    return true;
}

static bool write_key(const struct keyref *ref, bool for_id, X509_PUBKEY *info)
{
    rsa_numbers numbers = {ASN1_INTEGER_new(), ASN1_INTEGER_new()};
    uint8_t *der = NULL;
    int size = 0;
    if (numbers.modulus != NULL && numbers.exponent != NULL &&
        ASN1_OCTET_STRING_set(numbers.modulus, ref->modulus, (int)ref->modulus_size) &&
        ASN1_OCTET_STRING_set(numbers.exponent, ref->exponent, (int)ref->exponent_size)) {
        size = ASN1_item_i2d((ASN1_VALUE *)&numbers, &der, ASN1_ITEM_rptr(rsa_numbers));
    }
    ASN1_INTEGER_free(numbers.modulus);
    ASN1_INTEGER_free(numbers.exponent);
    if (size <= 0 ||
        !fill_key_info(info, for_id ? &(struct keyref_pss){0} : &ref->pss, der, size)) {
        OPENSSL_free(der);
        return false;
    }
    return true;
}

const struct key_type key_type_rsa = {
    .id = BATCHRSA_KEY_RSA,
    .name = "RSA",
    .nid = NID_rsaEncryption,
    .version = 1,
    .signature = BATCHRSA_SIGN_PKCS1,
    .hash = BATCHRSA_SHA256,
    .read = read_key,
    .write = write_key,
};

const struct key_type key_type_pss = {
    .id = BATCHRSA_KEY_RSA,
    .name = "RSA-PSS",
    .nid = NID_rsassaPss,
    .version = 2,
    .signature = BATCHRSA_SIGN_PSS,
    .hash = BATCHRSA_SHA256,
    .read = read_key,
    .write = write_key,
};
