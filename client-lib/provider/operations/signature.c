/* Signatures. The daemon signs for a reference; all else is passed on to the ordinary key. */
#include "provider/operations/signature.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <openssl/rsa.h>

/* RSA_PSS_SALTLEN_AUTO_DIGEST_MAX, which OpenSSL 3.1 added and made the default. */
#define SALT_DIGEST_OR_LESS (-4)
#define SALT_DEFAULT (OPENSSL_VERSION_PREREQ(3, 1) ? SALT_DIGEST_OR_LESS : RSA_PSS_SALTLEN_AUTO)

void *signature_new(struct provider *provider, const char *properties)
{
    (void)properties;
    struct signature *signature = OPENSSL_zalloc(sizeof *signature);
    if (signature != NULL) {
        signature->provider = provider;
    }
    return signature;
}

void signature_free(struct signature *signature)
{
    if (signature != NULL) {
        EVP_MD_CTX_free(signature->message);
        EVP_PKEY_CTX_free(signature->ordinary);
        OPENSSL_free(signature);
    }
}

void *signature_duplicate(const struct signature *signature)
{
    struct signature *copy = OPENSSL_memdup(signature, sizeof *signature);
    if (copy == NULL) {
        return NULL;
    }
    bool copied = true;
    if (signature->message != NULL) {
        copy->message = EVP_MD_CTX_new();
        copied = copy->message != NULL && EVP_MD_CTX_copy_ex(copy->message, signature->message);
    }
    if (signature->ordinary != NULL) {
        copy->ordinary = EVP_PKEY_CTX_dup(signature->ordinary);
        copied = copied && copy->ordinary != NULL;
    }
    if (!copied) {
        signature_free(copy);
        return NULL;
    }
    return copy;
}

/* Of a reference: whether the daemon gets the message itself, as for Ed25519. */
static bool signs_whole_message(const struct signature *signature)
{
    return signature->key->reference->hash == BATCHRSA_HASH_UNSET;
}

/* ---- Parameters ---- */

static EVP_PKEY_CTX *ordinary_context(const struct signature *signature)
{
    return signature->message != NULL ? EVP_MD_CTX_get_pkey_ctx(signature->message)
                                      : signature->ordinary;
}

static bool parse_salt_length(const char *text, int *length)
{
    static const char *const codes[] = {"digest", "auto", "max", "auto-digestmax"};
    for (int i = 0; i < (int)(sizeof codes / sizeof codes[0]); i++) {
        if (strcmp(text, codes[i]) == 0) {
            *length = -1 - i;
            return true;
        }
    }
    char *end = NULL;
    long value = strtol(text, &end, 10);
    *length = (int)value;
    return end != text && *end == '\0' && value == *length;
}

static bool read_salt_length(struct signature *signature, const OSSL_PARAM params[])
{
    const OSSL_PARAM *param = OSSL_PARAM_locate_const(params, OSSL_SIGNATURE_PARAM_PSS_SALTLEN);
    if (param == NULL) {
        return true;
    }
    char buffer[32];
    char *text = buffer;
    int length = 0;
    bool read = param->data_type == OSSL_PARAM_UTF8_STRING
                    ? OSSL_PARAM_get_utf8_string(param, &text, sizeof buffer) &&
                          parse_salt_length(text, &length)
                    : OSSL_PARAM_get_int(param, &length);
    if (!read || length < SALT_DIGEST_OR_LESS) {
        return provider_fail(signature->provider, BATCHRSA_ERROR_BAD_PARAMETER, "salt length");
    }
    signature->salt_length = length;
    return true;
}

/* As in OpenSSL, PSS falls back on SHA-1. */
static enum batchrsa_hash hash_in_use(const struct signature *signature)
{
    bool is_pss = signature->padding == RSA_PKCS1_PSS_PADDING;
    return is_pss && signature->hash == BATCHRSA_HASH_UNSET ? BATCHRSA_SHA1 : signature->hash;
}

static int salt_bytes(const struct signature *signature, int digest_size)
{
    int most = (EVP_PKEY_get_bits(signature->key->ordinary) + 6) / 8 - digest_size - 2;
    switch (signature->salt_length) {
    case RSA_PSS_SALTLEN_DIGEST:
        return digest_size;
    case RSA_PSS_SALTLEN_AUTO:
    case RSA_PSS_SALTLEN_MAX:
        return most;
    case SALT_DIGEST_OR_LESS:
        return digest_size < most ? digest_size : most;
    default:
        return signature->salt_length;
    }
}

/* Refusing early is what lets TLS choose another signature scheme. The daemon has the last word. */
static bool within_restrictions(const struct signature *signature)
{
    struct provider *provider = signature->provider;
    const struct keyref_pss *pss = &signature->key->pss;
    if (pss->only && signature->padding != RSA_PKCS1_PSS_PADDING) {
        return provider_fail(provider, REASON_RESTRICTED, "the padding must be pss");
    }
    if (pss->hash == BATCHRSA_HASH_UNSET) {
        return true;
    }
    if (signature->hash != pss->hash) {
        return provider_fail(provider, REASON_RESTRICTED, "the digest must be %s",
                             provider_hash_name(pss->hash));
    }
    if (signature->mgf1_hash != pss->mgf1_hash) {
        return provider_fail(provider, REASON_RESTRICTED, "the MGF1 digest must be %s",
                             provider_hash_name(pss->mgf1_hash));
    }
    if (salt_bytes(signature, EVP_MD_get_size(provider_digest(provider, pss->hash))) <
        pss->min_salt_length) {
        return provider_fail(provider, REASON_RESTRICTED, "the salt must have at least %d bytes",
                             pss->min_salt_length);
    }
    return true;
}

/* Later OpenSSLs have variants of ECDSA and Ed25519. To ignore one would give a wrong signature. */
static bool asks_for_variant(const OSSL_PARAM params[])
{
    const OSSL_PARAM *nonce = OSSL_PARAM_locate_const(params, "nonce-type");
    const OSSL_PARAM *instance = OSSL_PARAM_locate_const(params, "instance");
    const OSSL_PARAM *context = OSSL_PARAM_locate_const(params, "context-string");
    unsigned nonce_type = 0;
    const char *name = NULL;
    return (nonce != NULL && (!OSSL_PARAM_get_uint(nonce, &nonce_type) || nonce_type != 0)) ||
           (instance != NULL && (!OSSL_PARAM_get_utf8_string_ptr(instance, &name) ||
                                 strcasecmp(name, "Ed25519") != 0)) ||
           (context != NULL && context->data_size > 0);
}

static bool read_elliptic_settings(struct signature *signature, const OSSL_PARAM params[])
{
    const struct provider *provider = signature->provider;
    if (asks_for_variant(params)) {
        return provider_fail(provider, REASON_NOT_OFFERED,
                             "a deterministic nonce, a context or a prehash");
    }
    return signs_whole_message(signature) ||
           provider_read_hash(provider, params, OSSL_SIGNATURE_PARAM_DIGEST, &signature->hash);
}

static bool read_settings(struct signature *signature, const OSSL_PARAM params[])
{
    const struct provider *provider = signature->provider;
    if (signature->key->reference->id != BATCHRSA_KEY_RSA) {
        return read_elliptic_settings(signature, params);
    }
    if (!provider_read_padding(params, &signature->padding)) {
        return false;
    }
    if (signature->padding != RSA_PKCS1_PADDING && signature->padding != RSA_PKCS1_PSS_PADDING) {
        return provider_fail(provider, REASON_NOT_OFFERED, "this padding: use pkcs1 or pss");
    }
    return provider_read_hash(provider, params, OSSL_SIGNATURE_PARAM_DIGEST, &signature->hash) &&
           provider_read_hash(provider, params, OSSL_SIGNATURE_PARAM_MGF1_DIGEST,
                              &signature->mgf1_hash) &&
           read_salt_length(signature, params);
}

/* A call that fails changes nothing. */
static int set_params(struct signature *signature, const OSSL_PARAM params[])
{
    if (signature->passed_on) {
        return params == NULL || EVP_PKEY_CTX_set_params(ordinary_context(signature), params) > 0;
    }
    struct signature changed = *signature;
    if (!read_settings(&changed, params) || !within_restrictions(&changed)) {
        return 0;
    }
    if (signature->message != NULL && changed.hash != signature->hash) {
        return provider_fail(signature->provider, BATCHRSA_ERROR_BAD_PARAMETER,
                             "the digest is already set");
    }
    *signature = changed;
    return 1;
}

/* A verifier with our settings can answer for us, and knows how to write the algorithm's DER. */
static int ask_verifier(const struct signature *signature, OSSL_PARAM params[])
{
    enum batchrsa_hash hash = hash_in_use(signature);
    int padding = signature->padding;
    int salt_length = 0;
    OSSL_PARAM settings[5] = {OSSL_PARAM_END};
    OSSL_PARAM *next = settings;
    if (padding != 0) {
        *next++ = OSSL_PARAM_construct_int(OSSL_SIGNATURE_PARAM_PAD_MODE, &padding);
    }
    if (hash != BATCHRSA_HASH_UNSET) {
        *next++ = provider_hash_param(OSSL_SIGNATURE_PARAM_DIGEST, hash);
    }
    if (padding == RSA_PKCS1_PSS_PADDING) {
        salt_length =
            salt_bytes(signature, EVP_MD_get_size(provider_digest(signature->provider, hash)));
        *next++ = OSSL_PARAM_construct_int(OSSL_SIGNATURE_PARAM_PSS_SALTLEN, &salt_length);
        *next = provider_hash_param(
            OSSL_SIGNATURE_PARAM_MGF1_DIGEST,
            signature->mgf1_hash != BATCHRSA_HASH_UNSET ? signature->mgf1_hash : hash);
    }
    EVP_PKEY_CTX *verifier = provider_key_context(signature->key);
    bool answered = verifier != NULL && EVP_PKEY_verify_init_ex(verifier, settings) > 0 &&
                    EVP_PKEY_CTX_get_params(verifier, params) > 0;
    EVP_PKEY_CTX_free(verifier);
    return answered;
}

static int ask_message_verifier(const struct signature *signature, OSSL_PARAM params[])
{
    EVP_MD_CTX *verifier = EVP_MD_CTX_new();
    EVP_PKEY_CTX *settings = NULL;
    bool answered = verifier != NULL &&
                    EVP_DigestVerifyInit_ex(verifier, &settings, NULL, signature->provider->library,
                                            OTHER_PROVIDERS, signature->key->ordinary, NULL) > 0 &&
                    EVP_PKEY_CTX_get_params(settings, params) > 0;
    EVP_MD_CTX_free(verifier);
    return answered;
}

int signature_get_params(const struct signature *signature, OSSL_PARAM params[])
{
    if (signature->passed_on) {
        return EVP_PKEY_CTX_get_params(ordinary_context(signature), params) > 0;
    }
    return (signs_whole_message(signature) ? ask_message_verifier : ask_verifier)(signature,
                                                                                  params);
}

/* All can be read, and all but the first set. */
static const OSSL_PARAM known_params[] = {
    OSSL_PARAM_octet_string(OSSL_SIGNATURE_PARAM_ALGORITHM_ID, NULL, 0),
    OSSL_PARAM_utf8_string(OSSL_SIGNATURE_PARAM_PAD_MODE, NULL, 0),
    OSSL_PARAM_utf8_string(OSSL_SIGNATURE_PARAM_DIGEST, NULL, 0),
    OSSL_PARAM_utf8_string(OSSL_SIGNATURE_PARAM_PROPERTIES, NULL, 0),
    OSSL_PARAM_utf8_string(OSSL_SIGNATURE_PARAM_MGF1_DIGEST, NULL, 0),
    OSSL_PARAM_utf8_string(OSSL_SIGNATURE_PARAM_MGF1_PROPERTIES, NULL, 0),
    OSSL_PARAM_utf8_string(OSSL_SIGNATURE_PARAM_PSS_SALTLEN, NULL, 0),
    OSSL_PARAM_END,
};

const OSSL_PARAM *signature_gettable_params(void *signature, void *provider)
{
    (void)signature;
    (void)provider;
    return known_params;
}

static const OSSL_PARAM *settable_params(struct signature *signature, void *provider)
{
    if (signature != NULL && signature->passed_on && ordinary_context(signature) != NULL) {
        return EVP_PKEY_CTX_settable_params(ordinary_context(signature));
    }
    return signature_gettable_params(signature, provider) + 1;
}

/* ---- Given a digest ---- */

static void reset(struct signature *signature, const struct provider_key *key, bool signing)
{
    EVP_MD_CTX_free(signature->message);
    EVP_PKEY_CTX_free(signature->ordinary);
    bool is_rsa = key->reference != NULL && key->reference->id == BATCHRSA_KEY_RSA;
    int usual_padding = is_rsa ? RSA_PKCS1_PADDING : 0;
    *signature = (struct signature){
        .provider = signature->provider,
        .key = key,
        .passed_on = !(signing && key->reference != NULL),
        .padding = key->pss.only ? RSA_PKCS1_PSS_PADDING : usual_padding,
        .salt_length =
            key->pss.hash != BATCHRSA_HASH_UNSET ? key->pss.min_salt_length : SALT_DEFAULT,
        .hash = key->pss.hash,
        .mgf1_hash = key->pss.mgf1_hash,
    };
}

static int begin(struct signature *signature, const struct provider_key *key,
                 const OSSL_PARAM params[], int (*init)(EVP_PKEY_CTX *, const OSSL_PARAM[]))
{
    reset(signature, key, init == EVP_PKEY_sign_init_ex);
    if (!signature->passed_on && signs_whole_message(signature)) {
        return provider_fail(
            signature->provider, REASON_NOT_OFFERED,
            "Ed25519 signs a message, not a digest: use EVP_DigestSign, or pkeyutl -rawin");
    }
    if (!signature->passed_on) {
        return set_params(signature, params);
    }
    signature->ordinary = provider_key_context(key);
    return signature->ordinary != NULL && init(signature->ordinary, params) > 0;
}

int signature_sign_init(void *signature, void *key, const OSSL_PARAM params[])
{
    return begin(signature, key, params, EVP_PKEY_sign_init_ex);
}

int signature_verify_init(void *signature, void *key, const OSSL_PARAM params[])
{
    return begin(signature, key, params, EVP_PKEY_verify_init_ex);
}

int signature_recover_init(void *signature, void *key, const OSSL_PARAM params[])
{
    return begin(signature, key, params, EVP_PKEY_verify_recover_init_ex);
}

int signature_sign(struct signature *signature, unsigned char *out, size_t *out_size,
                   size_t capacity, const unsigned char *digest, size_t digest_size)
{
    if (signature->passed_on) {
        *out_size = capacity;
        return EVP_PKEY_sign(signature->ordinary, out, out_size, digest, digest_size) > 0;
    }
    if (out == NULL) {
        *out_size = (size_t)EVP_PKEY_get_size(signature->key->ordinary);
        return 1;
    }
    struct batchrsa_request request = BATCHRSA_REQUEST_INIT;
    request.input = digest;
    request.input_size = digest_size;
    request.operation = signature->key->reference->signature;
    request.hash = hash_in_use(signature);
    const struct hash *hash = hash_by_id(request.hash);
    if (request.operation == BATCHRSA_SIGN_ECDSA && hash != NULL && hash->size != digest_size) {
        return provider_fail(signature->provider, BATCHRSA_ERROR_INPUT_LENGTH,
                             "a digest of %s has %zu bytes", hash->name, hash->size);
    }
    if (request.operation == BATCHRSA_SIGN_ED25519 && digest_size > BATCHRSA_MAX_MESSAGE) {
        return provider_fail(signature->provider, BATCHRSA_ERROR_INPUT_LENGTH,
                             "a message for Ed25519 has at most %d bytes", BATCHRSA_MAX_MESSAGE);
    }
    if (signature->padding != 0 && hash == NULL) {
        return provider_fail(signature->provider, REASON_NOT_OFFERED,
                             "signing without naming the digest");
    }
    if (signature->padding == RSA_PKCS1_PSS_PADDING) {
        request.operation = BATCHRSA_SIGN_PSS;
        request.mgf1_hash = signature->mgf1_hash;
        request.salt_length = salt_bytes(signature, (int)digest_size);
    }
    return provider_perform(signature->key, &request, out, out_size, capacity);
}

int signature_verify(struct signature *signature, const unsigned char *in, size_t in_size,
                     const unsigned char *digest, size_t digest_size)
{
    return EVP_PKEY_verify(signature->ordinary, in, in_size, digest, digest_size) > 0;
}

int signature_recover(struct signature *signature, unsigned char *out, size_t *out_size,
                      size_t capacity, const unsigned char *in, size_t in_size)
{
    *out_size = capacity;
    return EVP_PKEY_verify_recover(signature->ordinary, out, out_size, in, in_size) > 0;
}

/* ---- Given a message ---- */

static int begin_message(struct signature *signature, const char *digest_name,
                         const struct provider_key *key, const OSSL_PARAM params[], bool signing)
{
    /* Without a key, this is the next message under the same settings. */
    if (key != NULL) {
        reset(signature, key, signing);
    }
    struct provider *provider = signature->provider;
    if (signature->key != NULL && !signature->passed_on && signs_whole_message(signature)) {
        return digest_name == NULL || digest_name[0] == '\0'
                   ? set_params(signature, params)
                   : provider_fail(provider, REASON_NOT_OFFERED, "Ed25519 takes no digest");
    }
    if (key != NULL) {
        signature->message = EVP_MD_CTX_new();
    }
    if (signature->message == NULL || (signature->key == NULL && !signature->passed_on)) {
        return 0;
    }
    if (signature->passed_on) {
        return (signing ? EVP_DigestSignInit_ex : EVP_DigestVerifyInit_ex)(
                   signature->message, NULL, digest_name, provider->library, OTHER_PROVIDERS,
                   key != NULL ? key->ordinary : NULL, params) > 0;
    }
    if (digest_name != NULL && !provider_find_hash(provider, digest_name, &signature->hash)) {
        return 0;
    }
    if (signature->hash == BATCHRSA_HASH_UNSET) {
        signature->hash = BATCHRSA_SHA256;
    }
    const EVP_MD *digest = provider_digest(provider, signature->hash);
    return digest != NULL && EVP_DigestInit_ex2(signature->message, digest, NULL) &&
           set_params(signature, params);
}

int message_sign_init(void *signature, const char *digest_name, void *key,
                      const OSSL_PARAM params[])
{
    return begin_message(signature, digest_name, key, params, true);
}

int message_verify_init(void *signature, const char *digest_name, void *key,
                        const OSSL_PARAM params[])
{
    return begin_message(signature, digest_name, key, params, false);
}

static bool takes_parts(const struct signature *signature)
{
    return signature->message != NULL ||
           provider_fail(
               signature->provider, REASON_NOT_OFFERED,
               "Ed25519 signs a message in one call: use EVP_DigestSign, or pkeyutl -rawin");
}

int message_sign_update(struct signature *signature, const unsigned char *data, size_t size)
{
    if (!takes_parts(signature)) {
        return 0;
    }
    return signature->passed_on ? EVP_DigestSignUpdate(signature->message, data, size)
                                : EVP_DigestUpdate(signature->message, data, size);
}

int message_verify_update(struct signature *signature, const unsigned char *data, size_t size)
{
    return EVP_DigestVerifyUpdate(signature->message, data, size);
}

int message_sign_final(struct signature *signature, unsigned char *out, size_t *out_size,
                       size_t capacity)
{
    if (signature->passed_on) {
        *out_size = capacity;
        return EVP_DigestSignFinal(signature->message, out, out_size) > 0;
    }
    unsigned char digest[EVP_MAX_MD_SIZE] = {0};
    unsigned digest_size = 0;
    return takes_parts(signature) &&
           (out == NULL || EVP_DigestFinal_ex(signature->message, digest, &digest_size)) &&
           signature_sign(signature, out, out_size, capacity, digest, digest_size);
}

int message_verify_final(struct signature *signature, const unsigned char *in, size_t size)
{
    return EVP_DigestVerifyFinal(signature->message, in, size) > 0;
}

/* What a handshake calls. Without it, OpenSSL would copy the whole context first. */
int message_sign(struct signature *signature, unsigned char *out, size_t *out_size, size_t capacity,
                 const unsigned char *data, size_t size)
{
    if (signature->passed_on) {
        *out_size = capacity;
        return EVP_DigestSign(signature->message, out, out_size, data, size) > 0;
    }
    if (signs_whole_message(signature)) {
        return signature_sign(signature, out, out_size, capacity, data, size);
    }
    return (out == NULL || message_sign_update(signature, data, size)) &&
           message_sign_final(signature, out, out_size, capacity);
}

int message_verify(struct signature *signature, const unsigned char *in, size_t in_size,
                   const unsigned char *data, size_t size)
{
    return EVP_DigestVerify(signature->message, in, in_size, data, size) > 0;
}

const OSSL_DISPATCH provider_signature[] = {
    DISPATCH(SIGNATURE_NEWCTX, signature_new),
    DISPATCH(SIGNATURE_FREECTX, signature_free),
    DISPATCH(SIGNATURE_DUPCTX, signature_duplicate),
    DISPATCH(SIGNATURE_GET_CTX_PARAMS, signature_get_params),
    DISPATCH(SIGNATURE_GETTABLE_CTX_PARAMS, signature_gettable_params),
    DISPATCH(SIGNATURE_SET_CTX_PARAMS, set_params),
    DISPATCH(SIGNATURE_SETTABLE_CTX_PARAMS, settable_params),
    DISPATCH(SIGNATURE_SIGN_INIT, signature_sign_init),
    DISPATCH(SIGNATURE_SIGN, signature_sign),
    DISPATCH(SIGNATURE_VERIFY_INIT, signature_verify_init),
    DISPATCH(SIGNATURE_VERIFY, signature_verify),
    DISPATCH(SIGNATURE_VERIFY_RECOVER_INIT, signature_recover_init),
    DISPATCH(SIGNATURE_VERIFY_RECOVER, signature_recover),
    DISPATCH(SIGNATURE_DIGEST_SIGN_INIT, message_sign_init),
    DISPATCH(SIGNATURE_DIGEST_SIGN_UPDATE, message_sign_update),
    DISPATCH(SIGNATURE_DIGEST_SIGN_FINAL, message_sign_final),
    DISPATCH(SIGNATURE_DIGEST_SIGN, message_sign),
    DISPATCH(SIGNATURE_DIGEST_VERIFY_INIT, message_verify_init),
    DISPATCH(SIGNATURE_DIGEST_VERIFY_UPDATE, message_verify_update),
    DISPATCH(SIGNATURE_DIGEST_VERIFY_FINAL, message_verify_final),
    DISPATCH(SIGNATURE_DIGEST_VERIFY, message_verify),
    DISPATCH_END,
};
