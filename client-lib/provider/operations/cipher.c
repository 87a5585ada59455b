/* Encryption. The daemon decrypts for a reference; all else is passed on to the ordinary key. */
#include "provider/params.h"

#include <string.h>

#include <openssl/rsa.h>

#include "provider/operations/cms.h"

struct cipher {
    struct provider *provider;
    const struct provider_key *key;
    bool passed_on;
    EVP_PKEY_CTX *ordinary; /* unless passed on, made only when our settings are asked for */

    int padding;
    enum batchrsa_hash hash;
    enum batchrsa_hash mgf1_hash;
    void *label;
    size_t label_size;
    unsigned client_version;
    unsigned alternate_version;
};

static void *cipher_new(struct provider *provider)
{
    struct cipher *cipher = OPENSSL_zalloc(sizeof *cipher);
    if (cipher != NULL) {
        cipher->provider = provider;
    }
    return cipher;
}

static void cipher_free(struct cipher *cipher)
{
    if (cipher != NULL) {
        EVP_PKEY_CTX_free(cipher->ordinary);
        OPENSSL_free(cipher->label);
        OPENSSL_free(cipher);
    }
}

static void *cipher_duplicate(const struct cipher *cipher)
{
    struct cipher *copy = OPENSSL_memdup(cipher, sizeof *cipher);
    if (copy == NULL) {
        return NULL;
    }
    copy->ordinary = cipher->passed_on ? EVP_PKEY_CTX_dup(cipher->ordinary) : NULL;
    copy->label = cipher->label_size > 0 ? OPENSSL_memdup(cipher->label, cipher->label_size) : NULL;
    if ((cipher->passed_on && copy->ordinary == NULL) ||
        (cipher->label_size > 0 && copy->label == NULL)) {
        cipher_free(copy);
        return NULL;
    }
    return copy;
}

/* ---- Parameters ---- */

static bool read_label(struct cipher *cipher, const OSSL_PARAM params[])
{
    const OSSL_PARAM *param = OSSL_PARAM_locate_const(params, OSSL_ASYM_CIPHER_PARAM_OAEP_LABEL);
    if (param == NULL) {
        return true;
    }
    void *label = NULL;
    size_t size = 0;
    if (param->data_size > 0 && !OSSL_PARAM_get_octet_string(param, &label, 0, &size)) {
        return false;
    }
    OPENSSL_free(cipher->label);
    cipher->label = label;
    cipher->label_size = size;
    return true;
}

static bool read_version(const OSSL_PARAM params[], const char *key, unsigned *version)
{
    const OSSL_PARAM *param = OSSL_PARAM_locate_const(params, key);
    return param == NULL || (OSSL_PARAM_get_uint(param, version) && *version <= UINT16_MAX);
}

static int set_params(struct cipher *cipher, const OSSL_PARAM params[])
{
    if (params == NULL) {
        return 1;
    }
    if (cipher->passed_on) {
        return EVP_PKEY_CTX_set_params(cipher->ordinary, params) > 0;
    }
    const struct provider *provider = cipher->provider;
    int padding = cipher->padding;
    if (!provider_read_padding(params, &padding)) {
        return 0;
    }
    if (padding != RSA_PKCS1_PADDING && padding != RSA_PKCS1_OAEP_PADDING &&
        padding != RSA_PKCS1_WITH_TLS_PADDING) {
        return provider_fail(provider, REASON_NOT_OFFERED, "this padding: use oaep or pkcs1");
    }
    cipher->padding = padding;
    return provider_read_hash(provider, params, OSSL_ASYM_CIPHER_PARAM_OAEP_DIGEST,
                              &cipher->hash) &&
           provider_read_hash(provider, params, OSSL_ASYM_CIPHER_PARAM_MGF1_DIGEST,
                              &cipher->mgf1_hash) &&
           read_label(cipher, params) &&
           read_version(params, OSSL_ASYM_CIPHER_PARAM_TLS_CLIENT_VERSION,
                        &cipher->client_version) &&
           read_version(params, OSSL_ASYM_CIPHER_PARAM_TLS_NEGOTIATED_VERSION,
                        &cipher->alternate_version);
}

/* An ordinary context with our settings can answer for us. It stays, as it lends out the label. */
static bool mirror_settings(struct cipher *cipher)
{
    OSSL_PARAM settings[] = {
        OSSL_PARAM_int(OSSL_ASYM_CIPHER_PARAM_PAD_MODE, &cipher->padding),
        provider_hash_param(OSSL_ASYM_CIPHER_PARAM_OAEP_DIGEST, cipher->hash),
        provider_hash_param(OSSL_ASYM_CIPHER_PARAM_MGF1_DIGEST,
                            cipher->mgf1_hash != BATCHRSA_HASH_UNSET ? cipher->mgf1_hash
                                                                     : cipher->hash),
        OSSL_PARAM_uint(OSSL_ASYM_CIPHER_PARAM_TLS_CLIENT_VERSION, &cipher->client_version),
        OSSL_PARAM_uint(OSSL_ASYM_CIPHER_PARAM_TLS_NEGOTIATED_VERSION, &cipher->alternate_version),
        OSSL_PARAM_octet_string(cipher->label_size > 0 ? OSSL_ASYM_CIPHER_PARAM_OAEP_LABEL : NULL,
                                cipher->label, cipher->label_size),
        OSSL_PARAM_END,
    };
    if (cipher->ordinary == NULL) {
        cipher->ordinary = provider_key_context(cipher->key);
        return cipher->ordinary != NULL && EVP_PKEY_encrypt_init_ex(cipher->ordinary, settings) > 0;
    }
    return EVP_PKEY_CTX_set_params(cipher->ordinary, settings) > 0;
}

static int get_params(struct cipher *cipher, OSSL_PARAM params[])
{
    return (cipher->passed_on || mirror_settings(cipher)) &&
           EVP_PKEY_CTX_get_params(cipher->ordinary, params) > 0;
}

static const OSSL_PARAM *known_params(void *cipher, void *provider)
{
    static const OSSL_PARAM known[] = {
        OSSL_PARAM_utf8_string(OSSL_ASYM_CIPHER_PARAM_PAD_MODE, NULL, 0),
        OSSL_PARAM_utf8_string(OSSL_ASYM_CIPHER_PARAM_OAEP_DIGEST, NULL, 0),
        OSSL_PARAM_utf8_string(OSSL_ASYM_CIPHER_PARAM_OAEP_DIGEST_PROPS, NULL, 0),
        OSSL_PARAM_utf8_string(OSSL_ASYM_CIPHER_PARAM_MGF1_DIGEST, NULL, 0),
        OSSL_PARAM_utf8_string(OSSL_ASYM_CIPHER_PARAM_MGF1_DIGEST_PROPS, NULL, 0),
        OSSL_PARAM_octet_string(OSSL_ASYM_CIPHER_PARAM_OAEP_LABEL, NULL, 0),
        OSSL_PARAM_uint(OSSL_ASYM_CIPHER_PARAM_TLS_CLIENT_VERSION, NULL),
        OSSL_PARAM_uint(OSSL_ASYM_CIPHER_PARAM_TLS_NEGOTIATED_VERSION, NULL),
#ifdef OSSL_ASYM_CIPHER_PARAM_IMPLICIT_REJECTION
        /* .NET and some releases of CMS disable it, and must not fail. The daemon keeps it on. */
        OSSL_PARAM_uint(OSSL_ASYM_CIPHER_PARAM_IMPLICIT_REJECTION, NULL),
#endif
        OSSL_PARAM_END,
    };
    (void)cipher;
    (void)provider;
    return known;
}

/* ---- Operations ---- */

static int begin(struct cipher *cipher, const struct provider_key *key, const OSSL_PARAM params[],
                 int (*init)(EVP_PKEY_CTX *, const OSSL_PARAM[]))
{
    EVP_PKEY_CTX_free(cipher->ordinary);
    OPENSSL_free(cipher->label);
    *cipher = (struct cipher){
        .provider = cipher->provider,
        .key = key,
        .passed_on = !(init == EVP_PKEY_decrypt_init_ex && key->reference != NULL),
        .padding = RSA_PKCS1_PADDING,
        .hash = BATCHRSA_SHA1,
    };
    if (!cipher->passed_on && key->pss.only) {
        return provider_fail(cipher->provider, REASON_RESTRICTED, "it only signs");
    }
    if (!cipher->passed_on) {
        return set_params(cipher, params);
    }
    cipher->ordinary = provider_key_context(key);
    return cipher->ordinary != NULL && init(cipher->ordinary, params) > 0;
}

static int encrypt_init(void *cipher, void *key, const OSSL_PARAM params[])
{
    return begin(cipher, key, params, EVP_PKEY_encrypt_init_ex);
}

static int decrypt_init(void *cipher, void *key, const OSSL_PARAM params[])
{
    return begin(cipher, key, params, EVP_PKEY_decrypt_init_ex);
}

static int cipher_encrypt(struct cipher *cipher, unsigned char *out, size_t *out_size,
                          size_t capacity, const unsigned char *in, size_t in_size)
{
    *out_size = capacity;
    return EVP_PKEY_encrypt(cipher->ordinary, out, out_size, in, in_size) > 0;
}

static void describe(const struct cipher *cipher, struct batchrsa_request *request)
{
    if (cipher->padding == RSA_PKCS1_OAEP_PADDING) {
        request->operation = BATCHRSA_DECRYPT_OAEP;
        request->hash = cipher->hash;
        request->mgf1_hash = cipher->mgf1_hash;
        request->label = cipher->label;
        request->label_size = cipher->label_size;
    } else if (cipher->padding == RSA_PKCS1_WITH_TLS_PADDING) {
        request->operation = BATCHRSA_DECRYPT_PREMASTER;
        request->client_version = (uint16_t)cipher->client_version;
        request->alternate_version = (uint16_t)cipher->alternate_version;
    } else {
        request->operation = BATCHRSA_DECRYPT_PKCS1;
    }
}

static int cipher_decrypt(struct cipher *cipher, unsigned char *out, size_t *out_size,
                          size_t capacity, const unsigned char *in, size_t in_size)
{
    if (cipher->passed_on) {
        *out_size = capacity;
        return EVP_PKEY_decrypt(cipher->ordinary, out, out_size, in, in_size) > 0;
    }
    size_t key_size = (size_t)EVP_PKEY_get_size(cipher->key->ordinary);
    size_t most =
        cipher->padding == RSA_PKCS1_WITH_TLS_PADDING ? BATCHRSA_PREMASTER_SIZE : key_size;
    if (out == NULL) {
        *out_size = most;
        return 1;
    }
    /* Decided beforehand, or the error would tell the plaintext's length. */
    if (capacity < most) {
        return provider_fail(cipher->provider, BATCHRSA_ERROR_BUFFER_TOO_SMALL,
                             "it needs %zu bytes", most);
    }
    /* A key exchange's length is for the hook or the daemon to judge: some clients send more. */
    if ((in_size == 0 || in_size > key_size) && cipher->padding != RSA_PKCS1_WITH_TLS_PADDING) {
        return provider_fail(cipher->provider, BATCHRSA_ERROR_INPUT_LENGTH,
                             "a ciphertext of %zu bytes for a key of %zu", in_size, key_size);
    }
    struct batchrsa_request request = BATCHRSA_REQUEST_INIT;
    request.input = in;
    request.input_size = in_size;

    /* Some senders drop a ciphertext's leading zeros, and OpenSSL accepts that. */
    unsigned char ciphertext[KEYREF_MAX_NUMBER_BYTES];
    if (in_size > 0 && in_size < key_size) {
        memset(ciphertext, 0, key_size - in_size);
        memcpy(ciphertext + key_size - in_size, in, in_size);
        request.input = ciphertext;
        request.input_size = key_size;
    }
    describe(cipher, &request);
    if (!provider_perform(cipher->key, &request, out, out_size, capacity)) {
        return 0;
    }
    if (cipher->padding == RSA_PKCS1_PADDING &&
        cms_should_skip_recipient(cipher->provider, *out_size)) {
        OPENSSL_cleanse(out, *out_size);
        return provider_fail(cipher->provider, BATCHRSA_ERROR_DECRYPTION,
                             "%zu bytes are not a CMS content-encryption key", *out_size);
    }
    return 1;
}

const OSSL_DISPATCH provider_cipher[] = {
    DISPATCH(ASYM_CIPHER_NEWCTX, cipher_new),
    DISPATCH(ASYM_CIPHER_FREECTX, cipher_free),
    DISPATCH(ASYM_CIPHER_DUPCTX, cipher_duplicate),
    DISPATCH(ASYM_CIPHER_GET_CTX_PARAMS, get_params),
    DISPATCH(ASYM_CIPHER_GETTABLE_CTX_PARAMS, known_params),
    DISPATCH(ASYM_CIPHER_SET_CTX_PARAMS, set_params),
    DISPATCH(ASYM_CIPHER_SETTABLE_CTX_PARAMS, known_params),
    DISPATCH(ASYM_CIPHER_ENCRYPT_INIT, encrypt_init),
    DISPATCH(ASYM_CIPHER_ENCRYPT, cipher_encrypt),
    DISPATCH(ASYM_CIPHER_DECRYPT_INIT, decrypt_init),
    DISPATCH(ASYM_CIPHER_DECRYPT, cipher_decrypt),
    DISPATCH_END,
};
