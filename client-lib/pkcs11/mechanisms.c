#include "pkcs11/mechanisms.h"

#include <openssl/evp.h>

#include "proto/hash.h"

enum {
    SMALLEST_RSA = 1024,
    LARGEST_RSA = 8 * BATCHRSA_MAX_OUTPUT,
    NO_HASH = BATCHRSA_HASH_UNSET,
};

struct mechanism {
    CK_MECHANISM_TYPE type;
    enum batchrsa_operation operations[2]; /* for SIGNING and DECRYPTING, or 0 */
    unsigned hash;                         /* that the module applies to the input */
};

#define HASHED(DIGEST, NAME)                                                                       \
    {CKM_##NAME##_RSA_PKCS, {BATCHRSA_SIGN_PKCS1}, BATCHRSA_##NAME},                               \
        {CKM_##NAME##_RSA_PKCS_PSS, {BATCHRSA_SIGN_PSS}, BATCHRSA_##NAME},                         \
        {CKM_ECDSA_##NAME, {BATCHRSA_SIGN_ECDSA}, BATCHRSA_##NAME},                                \
    {                                                                                              \
        DIGEST, {0}, BATCHRSA_##NAME                                                               \
    }

static const struct mechanism mechanisms[] = {
    HASHED(CKM_SHA256, SHA256),
    HASHED(CKM_SHA384, SHA384),
    HASHED(CKM_SHA512, SHA512),
    HASHED(CKM_SHA224, SHA224),
    HASHED(CKM_SHA_1, SHA1),
    {CKM_RSA_PKCS, {BATCHRSA_SIGN_PKCS1, BATCHRSA_DECRYPT_PKCS1}, NO_HASH},
    {CKM_RSA_PKCS_PSS, {BATCHRSA_SIGN_PSS}, NO_HASH},
    {CKM_RSA_PKCS_OAEP, {0, BATCHRSA_DECRYPT_OAEP}, NO_HASH},
    {CKM_ECDSA, {BATCHRSA_SIGN_ECDSA}, NO_HASH},
    {CKM_EDDSA, {BATCHRSA_SIGN_ED25519}, NO_HASH},
};

static_assert(sizeof mechanisms / sizeof mechanisms[0] == MECHANISM_COUNT);

static const struct mechanism *find(CK_MECHANISM_TYPE type)
{
    for (size_t i = 0; i < MECHANISM_COUNT; i++) {
        if (mechanisms[i].type == type) {
            return &mechanisms[i];
        }
    }
    return NULL;
}

static bool serves(const struct mechanism *mechanism, enum activity activity)
{
    return activity == DIGESTING ? !mechanism->operations[SIGNING] && mechanism->hash != NO_HASH
                                 : mechanism->operations[activity] != 0;
}

static CK_KEY_TYPE key_type_of(const struct mechanism *mechanism)
{
    switch (mechanism->operations[SIGNING]) {
    case BATCHRSA_SIGN_ECDSA:
        return CKK_EC;
    case BATCHRSA_SIGN_ED25519:
        return CKK_EC_EDWARDS;
    default:
        return CKK_RSA;
    }
}

/* The key's type must be the mechanism's. */
static bool is_allowed(const struct object *key, const struct mechanism *mechanism,
                       enum activity activity)
{
    if (!serves(mechanism, activity) || !(activity == SIGNING ? key->signs : key->decrypts)) {
        return false;
    }
    bool has_allowed_hash = key->pss_hash == BATCHRSA_HASH_UNSET || mechanism->hash == NO_HASH ||
                            mechanism->hash == key->pss_hash;
    return !key->pss_only ||
           (mechanism->operations[activity] == BATCHRSA_SIGN_PSS && has_allowed_hash);
}

size_t mechanisms_list_allowed(const struct object *key, CK_MECHANISM_TYPE types[MECHANISM_COUNT])
{
    size_t count = 0;
    for (size_t i = 0; i < MECHANISM_COUNT; i++) {
        const struct mechanism *mechanism = &mechanisms[i];
        if (key_type_of(mechanism) == key->key_type &&
            (is_allowed(key, mechanism, SIGNING) || is_allowed(key, mechanism, DECRYPTING))) {
            types[count++] = mechanism->type;
        }
    }
    return count;
}

CK_RV C_GetMechanismList(CK_SLOT_ID slot, CK_MECHANISM_TYPE *list, CK_ULONG *count)
{
    CK_MECHANISM_TYPE types[MECHANISM_COUNT];
    for (size_t i = 0; i < MECHANISM_COUNT; i++) {
        types[i] = mechanisms[i].type;
    }
    CK_RV status = state_check(slot);
    return status != CKR_OK ? status
                            : give_array(list, count, types, MECHANISM_COUNT, sizeof *types);
}

CK_RV C_GetMechanismInfo(CK_SLOT_ID slot, CK_MECHANISM_TYPE type, CK_MECHANISM_INFO *info)
{
    const struct mechanism *mechanism = find(type);
    CK_RV status = info != NULL ? state_check(slot) : CKR_ARGUMENTS_BAD;
    if (status != CKR_OK || mechanism == NULL) {
        return status != CKR_OK ? status : CKR_MECHANISM_INVALID;
    }
    /* CKF_HW says that the device does the work, and not the library. */
    CK_FLAGS flags = CKF_HW | (serves(mechanism, SIGNING) ? CKF_SIGN : 0) |
                     (serves(mechanism, DECRYPTING) ? CKF_DECRYPT : 0);
    CK_FLAGS curves = CKF_EC_F_P | CKF_EC_NAMEDCURVE | CKF_EC_UNCOMPRESS;
    if (serves(mechanism, DIGESTING)) {
        *info = (CK_MECHANISM_INFO){0, 0, CKF_DIGEST};
    } else if (key_type_of(mechanism) == CKK_RSA) {
        *info = (CK_MECHANISM_INFO){SMALLEST_RSA, LARGEST_RSA, flags};
    } else if (key_type_of(mechanism) == CKK_EC) {
        *info = (CK_MECHANISM_INFO){256, 384, flags | curves};
    } else {
        *info = (CK_MECHANISM_INFO){255, 256, flags};
    }
    return CKR_OK;
}

static bool read_hashes(struct batchrsa_request *request, CK_MECHANISM_TYPE digest,
                        CK_RSA_PKCS_MGF_TYPE mask)
{
    static const enum batchrsa_hash masks[] = {
        [CKG_MGF1_SHA1] = BATCHRSA_SHA1,     [CKG_MGF1_SHA224] = BATCHRSA_SHA224,
        [CKG_MGF1_SHA256] = BATCHRSA_SHA256, [CKG_MGF1_SHA384] = BATCHRSA_SHA384,
        [CKG_MGF1_SHA512] = BATCHRSA_SHA512,
    };
    const struct mechanism *hashing = find(digest);
    if (hashing == NULL || !serves(hashing, DIGESTING) || mask == 0 ||
        mask >= sizeof masks / sizeof masks[0]) {
        return false;
    }
    request->hash = hashing->hash;
    request->mgf1_hash = masks[mask];
    return true;
}

static bool read_pss(struct batchrsa_request *request, const CK_RSA_PKCS_PSS_PARAMS *given)
{
    enum batchrsa_hash own = request->hash;
    request->salt_length = (int32_t)given->sLen;
    return given->sLen <= BATCHRSA_MAX_OUTPUT && read_hashes(request, given->hashAlg, given->mgf) &&
           (own == BATCHRSA_HASH_UNSET || own == request->hash);
}

static bool read_oaep(struct operation *operation, const CK_RSA_PKCS_OAEP_PARAMS *given)
{
    size_t size = given->ulSourceDataLen;
    if (size > 0) {
        if (given->source != CKZ_DATA_SPECIFIED || size > BATCHRSA_MAX_MESSAGE) {
            return false;
        }
        operation->label.data = OPENSSL_memdup(given->pSourceData, size);
        operation->request.label = operation->label.data;
        operation->request.label_size = size;
    }
    return (size == 0 || operation->label.data != NULL) &&
           read_hashes(&operation->request, given->hashAlg, given->mgf);
}

/* CK_EDDSA_PARAMS, which the header of version 2.40 lacks. */
struct eddsa_parameters {
    CK_BBOOL prehashed;
    CK_ULONG context_size;
    CK_BYTE *context;
};

static bool read_parameters(struct operation *operation, const CK_MECHANISM *mechanism)
{
    const void *given = mechanism->pParameter;
    size_t size = given != NULL ? mechanism->ulParameterLen : 0;
    const struct eddsa_parameters *eddsa = given;
    switch (operation->request.operation) {
    case BATCHRSA_SIGN_PSS:
        return size == sizeof(CK_RSA_PKCS_PSS_PARAMS) && read_pss(&operation->request, given);
    case BATCHRSA_DECRYPT_OAEP:
        return size == sizeof(CK_RSA_PKCS_OAEP_PARAMS) && read_oaep(operation, given);
    case BATCHRSA_SIGN_ED25519:
        return size == 0 || (size == sizeof *eddsa && !eddsa->prehashed && !eddsa->context_size);
    default:
        return size == 0;
    }
}

static CK_RV choose_key(struct operation *operation, enum activity activity,
                        const struct mechanism *mechanism, const struct object *key)
{
    if (key == NULL || key->class != CKO_PRIVATE_KEY) {
        return CKR_KEY_HANDLE_INVALID;
    }
    if (key->key_type != key_type_of(mechanism)) {
        return CKR_KEY_TYPE_INCONSISTENT;
    }
    operation->request.operation = mechanism->operations[activity];
    operation->request.key = key->id;
    operation->output_size = key->output_size;
    return is_allowed(key, mechanism, activity) ? CKR_OK : CKR_KEY_FUNCTION_NOT_PERMITTED;
}

/* Under the module's lock. */
static CK_RV start_hashing(struct operation *operation, const struct hash *hash)
{
    static EVP_MD *methods[HASH_COUNT];
    EVP_MD **method = &methods[hash - hashes];
    if (*method == NULL) {
        *method = EVP_MD_fetch(own_openssl, hash->openssl_name, NULL);
    }
    operation->hashing = EVP_MD_CTX_new();
    return operation->hashing != NULL && EVP_DigestInit_ex2(operation->hashing, *method, NULL)
               ? CKR_OK
               : CKR_HOST_MEMORY;
}

CK_RV mechanism_start(struct operation *operation, enum activity activity,
                      const CK_MECHANISM *mechanism, const struct object *key)
{
    const struct mechanism *known = find(mechanism->mechanism);
    if (known == NULL || !serves(known, activity)) {
        return CKR_MECHANISM_INVALID;
    }
    const struct hash *hash = hash_by_id(known->hash);
    operation->request = (struct batchrsa_request)BATCHRSA_REQUEST_INIT;
    operation->request.hash = known->hash;
    operation->output_size = hash != NULL ? hash->size : 0;
    CK_RV status = activity == DIGESTING ? CKR_OK : choose_key(operation, activity, known, key);
    if (status != CKR_OK) {
        return status;
    }
    if (!read_parameters(operation, mechanism)) {
        return CKR_MECHANISM_PARAM_INVALID;
    }
    return hash != NULL ? start_hashing(operation, hash) : CKR_OK;
}
