#include "ec/ec_key.h"

#include <stdio.h>
#include <string.h>

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <openssl/x509.h>

#include "common/secret.h"

const struct curve curves[CURVE_COUNT] = {
    {BATCHRSA__KEY_TYPE__KEY_TYPE_P256, NID_X9_62_prime256v1, 256, 32, 25000},
    {BATCHRSA__KEY_TYPE__KEY_TYPE_P384, NID_secp384r1, 384, 48, 800000},
    {BATCHRSA__KEY_TYPE__KEY_TYPE_ED25519, NID_ED25519, 256, 32, 160000},
};

static const struct curve *curve_of(const EVP_PKEY *source)
{
    char group[64];
    bool has_group = EVP_PKEY_get_group_name(source, group, sizeof group, NULL);
    int nid = has_group ? OBJ_sn2nid(group) : EVP_PKEY_get_base_id(source);
    for (size_t i = 0; i < CURVE_COUNT; i++) {
        if (curves[i].nid == nid) {
            return &curves[i];
        }
    }
    return NULL;
}

static bool passes_check(const EVP_PKEY *source, int (*check)(EVP_PKEY_CTX *))
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(NULL, (EVP_PKEY *)source, NULL);
    bool is_valid = context != NULL && check(context) == 1;
    EVP_PKEY_CTX_free(context);
    return is_valid;
}

static bool read_numbers(struct ec_key *key, const EVP_PKEY *source)
{
    size_t size = key->curve->secret_size;
    key->point_size = sizeof key->point;
    if (is_edwards(key->curve)) {
        return EVP_PKEY_get_raw_private_key(source, key->secret, &size) &&
               EVP_PKEY_get_raw_public_key(source, key->point, &key->point_size);
    }
    /* This parameter is uncompressed, however the file had the point. */
    BIGNUM *scalar = NULL;
    bool read = EVP_PKEY_get_octet_string_param(source, OSSL_PKEY_PARAM_ENCODED_PUBLIC_KEY,
                                                key->point, sizeof key->point, &key->point_size) &&
                key->point_size == 1 + 2 * size &&
                EVP_PKEY_get_bn_param(source, OSSL_PKEY_PARAM_PRIV_KEY, &scalar) &&
                BN_bn2binpad(scalar, key->secret, (int)size) > 0;
    BN_clear_free(scalar);
    return read;
}

/* Made afresh, so that a key has one id whether its file names the curve or spells it out. */
static bool encode_public_key(struct ec_key *key)
{
    ASN1_OBJECT *curve = OBJ_nid2obj(key->curve->nid);
    bool edwards = is_edwards(key->curve);
    X509_PUBKEY *info = X509_PUBKEY_new();
    uint8_t *point = OPENSSL_memdup(key->point, key->point_size);
    int size = 0;
    if (info != NULL && point != NULL &&
        X509_PUBKEY_set0_param(info, edwards ? curve : OBJ_nid2obj(NID_X9_62_id_ecPublicKey),
                               edwards ? V_ASN1_UNDEF : V_ASN1_OBJECT, edwards ? NULL : curve,
                               point, (int)key->point_size)) {
        point = NULL;
        size = i2d_X509_PUBKEY(info, &key->base.public_key);
    }
    OPENSSL_free(point);
    X509_PUBKEY_free(info);
    key->base.public_key_size = size > 0 ? (size_t)size : 0;
    return size > 0 && SHA256(key->base.public_key, (size_t)size, key->base.id) != NULL;
}

static const char *fill(struct ec_key *key, const EVP_PKEY *source)
{
    key->curve = curve_of(source);
    if (key->curve == NULL) {
        return "the key's curve is not P-256, P-384 or Ed25519";
    }
    if (!passes_check(source, EVP_PKEY_private_check)) {
        return "damaged key: its private scalar is out of range, expected 1 to the curve's order - "
               "1";
    }
    if (!passes_check(source, EVP_PKEY_pairwise_check) || !read_numbers(key, source)) {
        return "damaged key: its public point does not belong to its secret";
    }
    if (!encode_public_key(key)) {
        return "out of memory";
    }
    /* The id settles all that such a key does, so the fingerprint stays zero. */
    memcpy(key->base.family_id, key->base.id, KEY_ID_BYTES);
    key->base.bits = key->curve->bits;
    return NULL;
}

struct key *ec_load(const EVP_PKEY *source, const char *path, const struct key_settings *settings,
                    char error[KEY_ERROR_BYTES])
{
    (void)settings;
    size_t path_size = strlen(path) + 1;
    struct ec_key *key = secret_alloc_array(sizeof *key, path_size, 1);
    const char *fault = "out of memory";
    if (key != NULL) {
        atomic_init(&key->base.references, 1);
        key->base.path = memcpy(key->path, path, path_size);
        fault = fill(key, source);
    }
    ERR_clear_error();
    secret_wipe_stack();
    if (fault != NULL) {
        snprintf(error, KEY_ERROR_BYTES, "%s", fault);
        key_release((struct key *)key);
        return NULL;
    }
    return &key->base;
}
