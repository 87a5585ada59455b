/* ECDSA and Ed25519 public keys. */
#include <string.h>

#include <openssl/ec.h>
#include <openssl/x509.h>

#include "asn1_string.h"
#include "keyref.h"

enum {
    ED25519_POINT_BYTES = 32
};

/* A curve that is spelled out gets its name if it is a known one. NID_undef otherwise. */
static int curve_of(const ASN1_TYPE *parameter)
{
    int type = parameter != NULL ? ASN1_TYPE_get(parameter) : V_ASN1_UNDEF;
    if (type != V_ASN1_SEQUENCE) {
        return type == V_ASN1_OBJECT ? OBJ_obj2nid(parameter->value.object) : NID_undef;
    }
    const uint8_t *der = ASN1_STRING_get0_data(parameter->value.sequence);
    EC_GROUP *group =
        d2i_ECPKParameters(NULL, &der, (long)ASN1_STRING_get_length(parameter->value.sequence));
    int curve = group != NULL ? EC_GROUP_get_curve_name(group) : NID_undef;
    EC_GROUP_free(group);
    return curve;
}

/* The point is written afresh, so that a key has one id however a file has it. */
static bool read_ecdsa(struct keyref *ref, const ASN1_TYPE *parameter, const ASN1_BIT_STRING *key)
{
    if (curve_of(parameter) != ref->type->curve) {
        return false;
    }
    EC_GROUP *group = EC_GROUP_new_by_curve_name(ref->type->curve);
    EC_POINT *point = group != NULL ? EC_POINT_new(group) : NULL;
    if (point != NULL &&
        EC_POINT_oct2point(group, point, ASN1_STRING_get0_data(key), ASN1_STRING_get_length(key),
                           NULL) &&
        !EC_POINT_is_at_infinity(group, point)) {
        ref->bits = (unsigned)EC_GROUP_order_bits(group);
        ref->point_size = EC_POINT_point2oct(group, point, POINT_CONVERSION_UNCOMPRESSED,
                                             ref->point, sizeof ref->point, NULL);
    }
    EC_POINT_free(point);
    EC_GROUP_free(group);
    return ref->point_size > 0;
}

static bool read_ed25519(struct keyref *ref, const ASN1_TYPE *parameter, const ASN1_BIT_STRING *key)
{
    if (parameter != NULL || ASN1_STRING_get_length(key) != ED25519_POINT_BYTES) {
        return false;
    }
    ref->bits = 8 * ED25519_POINT_BYTES;
    ref->point_size = ED25519_POINT_BYTES;
    memcpy(ref->point, ASN1_STRING_get0_data(key), ED25519_POINT_BYTES);
    return true;
}

static bool write_key(const struct keyref *ref, bool for_id, X509_PUBKEY *info)
{
    (void)for_id;
    int curve = ref->type->curve;
    uint8_t *point = OPENSSL_memdup(ref->point, ref->point_size);
    if (point == NULL || !X509_PUBKEY_set0_param(info, OBJ_nid2obj(ref->type->nid),
                                                 curve != 0 ? V_ASN1_OBJECT : V_ASN1_UNDEF,
                                                 curve != 0 ? OBJ_nid2obj(curve) : NULL, point,
                                                 (int)ref->point_size)) {
        OPENSSL_free(point);
        return false;
    }
    return true;
}

const struct key_type key_type_p256 = {
    .id = BATCHRSA_KEY_P256,
    .name = "EC",
    .nid = NID_X9_62_id_ecPublicKey,
    .curve = NID_X9_62_prime256v1,
    .version = 3,
    .signature = BATCHRSA_SIGN_ECDSA,
    .hash = BATCHRSA_SHA256,
    .read = read_ecdsa,
    .write = write_key,
};

const struct key_type key_type_p384 = {
    .id = BATCHRSA_KEY_P384,
    .name = "EC",
    .nid = NID_X9_62_id_ecPublicKey,
    .curve = NID_secp384r1,
    .version = 3,
    .signature = BATCHRSA_SIGN_ECDSA,
    .hash = BATCHRSA_SHA256,
    .read = read_ecdsa,
    .write = write_key,
};

const struct key_type key_type_ed25519 = {
    .id = BATCHRSA_KEY_ED25519,
    .name = "ED25519",
    .nid = NID_ED25519,
    .version = 3,
    .signature = BATCHRSA_SIGN_ED25519,
    .read = read_ed25519,
    .write = write_key,
};
