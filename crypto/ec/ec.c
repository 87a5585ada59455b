/* Only EC_KEY takes another scalar without building its curve anew, which costs a signature. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include "ec/ec.h"

#include <stdlib.h>
#include <string.h>

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>

#include "proto/frame.h"
#include "proto/hash.h"

enum {
    SHORTEST_DIGEST = 16,
};

struct ec_request {
    struct crypto_request base;
    uint8_t signature[EC_SIGNATURE_MAX_BYTES];
    size_t input_size;
    uint8_t input[]; /* the digest, or Ed25519's message */
};

/* Each is made at its first use. Between passes, none holds a key. */
struct ec_tools {
    EC_KEY *holders[CURVE_COUNT];
    EVP_PKEY_CTX *edwards_importer;
};

void *ec_tools_new(void)
{
    return calloc(1, sizeof(struct ec_tools));
}

void ec_tools_free(void *tools)
{
    struct ec_tools *own = tools;
    for (size_t i = 0; i < CURVE_COUNT; i++) {
        EC_KEY_free(own->holders[i]);
    }
    EVP_PKEY_CTX_free(own->edwards_importer);
    free(own);
}

/* ---- Keys. Each is a family of one, and all that is prepared for it is its curve ---- */

void ec_arrange(struct family *family)
{
    family->batchable = 0;
}

void *ec_prepare(void *engine, const struct family *family, const void *before, const char **error)
{
    (void)engine;
    (void)before;
    (void)error;
    return (void *)ec_key_of(family->members[0])->curve;
}

void ec_release(void *prepared)
{
    (void)prepared;
}

bool ec_cost(const void *prepared, unsigned queue, struct workload *workload)
{
    const struct curve *curve = prepared;
    *workload = (struct workload){
        .size = 1,
        .bits = curve->bits,
        .shape = {"openssl", .lane_class = curve->type, .lanes = 1, .parts = 1,
                  .width = BATCH_MAX_WIDTH},
        .round_estimate = {[1] = curve->estimate},
    };
    return queue == 0;
}

void ec_describe_key(const struct key *key, Batchrsa__Key *wire, Batchrsa__PssLimits *limits)
{
    (void)limits;
    wire->type = ec_key_of(key)->curve->type;
    wire->may_decrypt = false;
    wire->may_premaster = false;
}

void ec_describe_family(const void *prepared, Batchrsa__FamilyStatus *wire)
{
    wire->type = ((const struct curve *)prepared)->type;
    wire->kernel = "openssl";
}

/* ---- Requests ---- */

static ProtobufCBinaryData input_of(const struct key *key, const Batchrsa__Sign *sign)
{
    return is_edwards(ec_key_of(key)->curve) ? sign->message : sign->digest;
}

size_t ec_request_size(const struct key *key, const Batchrsa__Request *message)
{
    bool signs = message->operation_case == BATCHRSA__REQUEST__OPERATION_SIGN;
    return sizeof(struct ec_request) + (signs ? input_of(key, message->sign).len : 0);
}

static bool check_message(const Batchrsa__Sign *sign, struct request_error *error)
{
    if (sign->hash != BATCHRSA__HASH__HASH_UNSPECIFIED || sign->digest.len > 0) {
        return request_error_set(error, ERROR_CODE(INVALID_ARGUMENT),
                                 "an Ed25519 key takes a message, and no hash or digest");
    }
    if (sign->message.len > PROTOCOL_MAX_MESSAGE) {
        return request_error_set(error, ERROR_CODE(WRONG_LENGTH),
                                 "message has %zu bytes, but Ed25519 takes at most %d",
                                 sign->message.len, PROTOCOL_MAX_MESSAGE);
    }
    return true;
}

static bool check_digest(const Batchrsa__Sign *sign, struct request_error *error)
{
    if (sign->message.len > 0) {
        return request_error_set(error, ERROR_CODE(INVALID_ARGUMENT),
                                 "an ECDSA key takes a digest, not a message");
    }
    size_t size = sign->digest.len;
    if (sign->hash == BATCHRSA__HASH__HASH_UNSPECIFIED) {
        return (size >= SHORTEST_DIGEST && size <= HASH_MAX_BYTES) ||
               request_error_set(error, ERROR_CODE(WRONG_LENGTH),
                                 "digest has %zu bytes, expected %d to %d", size, SHORTEST_DIGEST,
                                 HASH_MAX_BYTES);
    }
    const struct hash *hash = hash_by_id(sign->hash);
    if (hash == NULL) {
        return request_error_set(error, ERROR_CODE(UNSUPPORTED), "hash %d is not supported",
                                 sign->hash);
    }
    return request_check_digest_size(hash, size, error);
}

bool ec_check(struct crypto_request *request, const Batchrsa__Request *message,
              const struct key_settings *settings, struct request_error *error)
{
    (void)settings;
    if (message->operation_case != BATCHRSA__REQUEST__OPERATION_SIGN) {
        return request_error_set(error, ERROR_CODE(INVALID_ARGUMENT),
                                 "an ECDSA or Ed25519 key can only sign");
    }
    const Batchrsa__Sign *sign = message->sign;
    if (sign->padding != BATCHRSA__PADDING__PADDING_UNSPECIFIED) {
        return request_error_set(error, ERROR_CODE(INVALID_ARGUMENT),
                                 "padding is only for RSA keys");
    }
    bool is_ed25519 = is_edwards(ec_key_of(request->key)->curve);
    if (!(is_ed25519 ? check_message : check_digest)(sign, error)) {
        return false;
    }
    struct ec_request *own = (struct ec_request *)request;
    ProtobufCBinaryData input = input_of(request->key, sign);
    own->input_size = input.len;
    if (input.len > 0) {
        memcpy(own->input, input.data, input.len);
    }
    return true;
}

/* ---- Passes. Each of these returns the signature's size, or 0 ---- */

static size_t sign_ecdsa(struct ec_tools *tools, const struct ec_key *key,
                         struct ec_request *request)
{
    EC_KEY **holder = &tools->holders[key->curve - curves];
    if (*holder == NULL) {
        *holder = EC_KEY_new_by_curve_name(key->curve->nid);
    }
    BIGNUM *scalar = BN_bin2bn(key->secret, (int)key->curve->secret_size, NULL);
    unsigned size = 0;
    bool made =
        *holder != NULL && scalar != NULL && EC_KEY_set_private_key(*holder, scalar) &&
        ECDSA_sign(0, request->input, (int)request->input_size, request->signature, &size, *holder);
    BN_clear_free(scalar);
    if (*holder != NULL && !EC_KEY_set_private_key(*holder, BN_value_one())) {
        EC_KEY_free(*holder);
        *holder = NULL;
    }
    return made ? size : 0;
}

/* With the point given, OpenSSL does not compute it again. */
static EVP_PKEY *import_edwards(struct ec_tools *tools, const struct ec_key *key)
{
    if (tools->edwards_importer == NULL) {
        tools->edwards_importer = EVP_PKEY_CTX_new_from_name(NULL, "ED25519", NULL);
    }
    OSSL_PARAM halves[] = {
        OSSL_PARAM_octet_string(OSSL_PKEY_PARAM_PRIV_KEY, (void *)key->secret,
                                key->curve->secret_size),
        OSSL_PARAM_octet_string(OSSL_PKEY_PARAM_PUB_KEY, (void *)key->point, key->point_size),
        OSSL_PARAM_END,
    };
    EVP_PKEY *pair = NULL;
    if (tools->edwards_importer != NULL && EVP_PKEY_fromdata_init(tools->edwards_importer) == 1) {
        EVP_PKEY_fromdata(tools->edwards_importer, &pair, EVP_PKEY_KEYPAIR, halves);
    }
    return pair;
}

/* Its nonce is fixed by the message, so a faulty signature beside the right one gives the key away.
 */
static size_t sign_edwards(struct ec_tools *tools, const struct ec_key *key,
                           struct ec_request *request)
{
    EVP_PKEY *pair = import_edwards(tools, key);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    size_t size = sizeof request->signature;
    bool made =
        pair != NULL && context != NULL &&
        EVP_DigestSignInit(context, NULL, NULL, NULL, pair) == 1 &&
        EVP_DigestSign(context, request->signature, &size, request->input, request->input_size) ==
            1 &&
        EVP_MD_CTX_reset(context) && EVP_DigestVerifyInit(context, NULL, NULL, NULL, pair) == 1 &&
        EVP_DigestVerify(context, request->signature, size, request->input, request->input_size) ==
            1;
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(pair);
    return made ? size : 0;
}

static size_t sign_once(struct ec_tools *tools, struct ec_request *request)
{
    const struct ec_key *key = ec_key_of(request->base.key);
    size_t size = (is_edwards(key->curve) ? sign_edwards : sign_ecdsa)(tools, key, request);
    if (size == 0) {
        explicit_bzero(request->signature, sizeof request->signature);
        ERR_clear_error();
    }
    return size;
}

size_t ec_run(void *tools, const struct crypto_pass *set)
{
    size_t faults = 0;
    for (size_t i = 0; i < set->count; i++) {
        struct ec_request *request = (struct ec_request *)set->requests[i];
        size_t size = sign_once(tools, request);
        if (size == 0) {
            faults++;
            size = sign_once(tools, request);
        }
        request->base.output = (ProtobufCBinaryData){size, request->signature};
        if (size == 0) {
            request->base.error = BATCHRSA__ERROR__ERROR_INTERNAL;
        }
    }
    return faults;
}
