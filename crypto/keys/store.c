#include "keys/store.h"

#include <string.h>

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/pkcs12.h>
#include <openssl/provider.h>

/* Never freed: the keys that come from it point to it. */
static OSSL_LIB_CTX *library;

/*
 * Older Windows, Java and OpenSSL put a bundle's certificates under RC2, and OSSL_STORE gives no
 * key unless it can open those too. In a library of their own, legacy ciphers reach nothing else.
 */
static void make_library(void)
{
    library = OSSL_LIB_CTX_new();
    if (library != NULL) {
        OSSL_PROVIDER_load(library, "default");
        OSSL_PROVIDER_load(library, "legacy");
    }
}

/* Programs put keys in the bundle's open part, each under its own cipher. */
static void survey_bundle(const PKCS12 *bundle, struct store_result *result)
{
    STACK_OF(PKCS7) *safes = PKCS12_unpack_authsafes(bundle);
    for (int i = 0; i < sk_PKCS7_num(safes); i++) {
        PKCS7 *safe = sk_PKCS7_value(safes, i);
        STACK_OF(PKCS12_SAFEBAG) *bags = PKCS12_unpack_p7data(safe);
        result->has_unknown_part |= bags == NULL && !PKCS7_type_is_encrypted(safe);
        for (int j = 0; j < sk_PKCS12_SAFEBAG_num(bags); j++) {
            int type = PKCS12_SAFEBAG_get_nid(sk_PKCS12_SAFEBAG_value(bags, j));
            bool is_key = type == NID_keyBag || type == NID_pkcs8ShroudedKeyBag;
            if (type == NID_pkcs8ShroudedKeyBag && result->bundled_keys == 0) {
                int size = i2d_X509_SIG(PKCS12_SAFEBAG_get0_pkcs8(sk_PKCS12_SAFEBAG_value(bags, j)),
                                        &result->encrypted_key.bytes);
                result->encrypted_key.size = size > 0 ? (size_t)size : 0;
            }
            result->bundled_keys += is_key;
            result->has_unknown_part |= !is_key && type != NID_certBag && type != NID_crlBag &&
                                        type != NID_secretBag && type != NID_safeContentsBag;
        }
        sk_PKCS12_SAFEBAG_pop_free(bags, PKCS12_SAFEBAG_free);
    }
    sk_PKCS7_pop_free(safes, PKCS7_free);
}

/* From memory: given a path, OSSL_STORE would read through stdio, and wait on a pipe. */
static OSSL_STORE_INFO *load_first(const uint8_t *der, size_t size, const UI_METHOD *asker,
                                   void *asker_context)
{
    const OSSL_PARAM parameters[] = {
        OSSL_PARAM_utf8_string(OSSL_STORE_PARAM_INPUT_TYPE, "DER", strlen("DER")),
        OSSL_PARAM_END,
    };
    BIO *input = BIO_new_mem_buf(der, (int)size);
    if (input == NULL) {
        return NULL;
    }
    OSSL_STORE_CTX *store = OSSL_STORE_attach(input, "file", library, NULL, asker, asker_context,
                                              parameters, NULL, NULL);
    OSSL_STORE_INFO *object = store != NULL ? OSSL_STORE_load(store) : NULL;
    OSSL_STORE_close(store);
    BIO_free(input);
    return object;
}

static bool errors_name_a_missing_algorithm(void)
{
    for (unsigned long error; (error = ERR_get_error()) != 0;) {
        if (ERR_GET_LIB(error) == ERR_LIB_EVP && ERR_GET_REASON(error) == ERR_R_UNSUPPORTED) {
            return true;
        }
    }
    return false;
}

void store_read(const uint8_t *der, size_t size, const UI_METHOD *asker, void *asker_context,
                struct store_result *result)
{
    static CRYPTO_ONCE once = CRYPTO_ONCE_STATIC_INIT;
    CRYPTO_THREAD_run_once(&once, make_library);

    const uint8_t *cursor = der;
    PKCS12 *bundle = d2i_PKCS12(NULL, &cursor, (long)size);
    *result = (struct store_result){.is_bundle = bundle != NULL};
    if (bundle != NULL) {
        survey_bundle(bundle, result);
    }
    PKCS12_free(bundle);

    ERR_clear_error();
    /* OpenSSL 3.0 opens a bundle in the thread's default library, whichever the store was given. */
    OSSL_LIB_CTX *usual = OSSL_LIB_CTX_set0_default(library);
    result->object = load_first(der, size, asker, asker_context);
    OSSL_LIB_CTX_set0_default(usual);
    result->lacks_cipher = errors_name_a_missing_algorithm();
}

bool store_verify_mac(const uint8_t *der, size_t size, pem_password_cb *get_passphrase,
                      void *context)
{
    PKCS12 *bundle = d2i_PKCS12(NULL, &der, (long)size);
    char passphrase[PEM_BUFSIZE];
    int length = get_passphrase(passphrase, sizeof passphrase, 0, context);
    bool is_valid = bundle != NULL && length >= 0 && PKCS12_verify_mac(bundle, passphrase, length);
    explicit_bzero(passphrase, sizeof passphrase);
    PKCS12_free(bundle);
    return is_valid;
}
