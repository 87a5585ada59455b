/* Start and end of the provider, its settings, and the list of what it offers. */
#include "provider/provider.h"

#include <stdlib.h>
#include <string.h>

#include <openssl/provider.h>

#include "batch_delay.h"
#include "common/units.h"
#include "provider/embed.h"

#define DER_DECODER PROVIDER_PROPERTIES ",input=der,structure=batchrsa"
#define PEM_ENCODER PROVIDER_PROPERTIES ",output=pem,structure=PrivateKeyInfo"
#define TEXT_ENCODER PROVIDER_PROPERTIES ",output=text"

#define KEYMGMT_ROW(word, name, aliases)                                                           \
    {name aliases, PROVIDER_PROPERTIES, provider_##word##_keymgmt, name " keys in batchrsad"},
#define DECODER_ROW(word, name, aliases)                                                           \
    {name aliases, DER_DECODER, provider_##word##_decoder, "Key reference, DER"},
#define ENCODER_ROWS(word, name, aliases)                                                          \
    {name aliases, PEM_ENCODER, provider_pem_encoder, "Key reference, PEM"},                       \
        {name aliases, TEXT_ENCODER, provider_text_encoder, "Key reference, text"},

enum {
    MAX_TIMEOUT_MS = 3600 * 1000
};

static const OSSL_ALGORITHM *query_operation(void *provider, int operation, int *no_cache)
{
    static const OSSL_ALGORITHM keymgmts[] = {PROVIDER_KEY_TYPES(KEYMGMT_ROW){0}};
    static const OSSL_ALGORITHM ciphers[] = {
        {PROVIDER_OPERATION_NAME, PROVIDER_PROPERTIES, provider_cipher, "RSA in batchrsad"},
        {0},
    };
    static const OSSL_ALGORITHM decoders[] = {
        {"DER", PROVIDER_PROPERTIES ",input=pem", provider_pem_decoder, "Key reference, PEM"},
        PROVIDER_KEY_TYPES(DECODER_ROW){0},
    };
    static const OSSL_ALGORITHM encoders[] = {PROVIDER_KEY_TYPES(ENCODER_ROWS){0}};

    (void)provider;
    *no_cache = 0;
    switch (operation) {
    case OSSL_OP_KEYMGMT:
        return keymgmts;
    case OSSL_OP_SIGNATURE:
        return provider_signatures;
    case OSSL_OP_ASYM_CIPHER:
        return ciphers;
    case OSSL_OP_DECODER:
        return decoders;
    case OSSL_OP_ENCODER:
        return encoders;
    default:
        return NULL;
    }
}

static const OSSL_PARAM *gettable_params(void *provider)
{
    static const OSSL_PARAM gettable[] = {
        OSSL_PARAM_utf8_ptr(OSSL_PROV_PARAM_NAME, NULL, 0),
        OSSL_PARAM_utf8_ptr(OSSL_PROV_PARAM_VERSION, NULL, 0),
        OSSL_PARAM_utf8_ptr(OSSL_PROV_PARAM_BUILDINFO, NULL, 0),
        OSSL_PARAM_int(OSSL_PROV_PARAM_STATUS, NULL),
        OSSL_PARAM_END,
    };
    (void)provider;
    return gettable;
}

static bool give_text(OSSL_PARAM params[], const char *name, const char *text)
{
    OSSL_PARAM *param = OSSL_PARAM_locate(params, name);
    return param == NULL || OSSL_PARAM_set_utf8_ptr(param, text);
}

static int get_params(void *provider, OSSL_PARAM params[])
{
    (void)provider;
    OSSL_PARAM *status = OSSL_PARAM_locate(params, OSSL_PROV_PARAM_STATUS);
    return give_text(params, OSSL_PROV_PARAM_NAME, "batchrsa") &&
           give_text(params, OSSL_PROV_PARAM_VERSION, BATCHRSA_VERSION) &&
           give_text(params, OSSL_PROV_PARAM_BUILDINFO, "for " OPENSSL_VERSION_TEXT) &&
           (status == NULL || OSSL_PARAM_set_int(status, 1));
}

static void teardown(struct provider *provider)
{
    for (size_t i = 0; i < HASH_END; i++) {
        EVP_MD_free(provider->digests[i]);
    }
    OSSL_LIB_CTX_free(provider->library);
    OPENSSL_free(provider);
}

static const OSSL_DISPATCH provider_functions[] = {
    DISPATCH(PROVIDER_TEARDOWN, teardown),
    DISPATCH(PROVIDER_GETTABLE_PARAMS, gettable_params),
    DISPATCH(PROVIDER_GET_PARAMS, get_params),
    DISPATCH(PROVIDER_QUERY_OPERATION, query_operation),
    DISPATCH(PROVIDER_GET_CAPABILITIES, provider_get_capabilities),
    DISPATCH(PROVIDER_GET_REASON_STRINGS, provider_get_reason_strings),
    DISPATCH_END,
};

/*
 * The provider's section of openssl.cnf. OpenSSL 3.0 would go on in silence without a provider that
 * failed to start, so a bad value is reported when a reference is read.
 */
static int read_settings(struct provider *provider, OSSL_FUNC_core_get_params_fn *get_settings)
{
    char *socket = "";
    char *timeout = NULL;
    char *batch_delay = NULL;
    OSSL_PARAM settings[] = {
        OSSL_PARAM_utf8_ptr("socket", (void *)&socket, 0),
        OSSL_PARAM_utf8_ptr("timeout_ms", (void *)&timeout, 0),
        OSSL_PARAM_utf8_ptr("batch_delay", (void *)&batch_delay, 0),
        OSSL_PARAM_END,
    };
    if (!get_settings(provider->handle, settings)) {
        return 0;
    }
    size_t room = sizeof provider->socket;
    if (OPENSSL_strlcpy(provider->socket, socket, room) >= room) {
        provider->bad_setting = "socket must be at most 107 bytes long";
    }
    provider->timeout_ms = BATCHRSA_DEFAULT_TIMEOUT_MS;
    if (timeout != NULL) {
        uint64_t value = 0;
        if (!parse_number(timeout, 1, MAX_TIMEOUT_MS, &value)) {
            provider->bad_setting = "timeout_ms must be a number from 1 to 3600000";
        }
        provider->timeout_ms = (unsigned)value;
    }
    if (batch_delay != NULL && !batch_delay_parse(batch_delay, &provider->batch_delay)) {
        provider->bad_setting = "batch_delay must be " BATCH_DELAY_SYNTAX;
    }
    return 1;
}

int batchrsa_provider_init(const OSSL_CORE_HANDLE *handle, const OSSL_DISPATCH *in,
                           const OSSL_DISPATCH **out, void **provctx)
{
    struct provider *provider = OPENSSL_zalloc(sizeof *provider);
    if (provider == NULL) {
        return 0;
    }
    provider->handle = handle;

    OSSL_FUNC_core_get_params_fn *get_settings = NULL;
    for (const OSSL_DISPATCH *entry = in; entry->function_id != 0; entry++) {
        if (entry->function_id == OSSL_FUNC_CORE_GET_PARAMS) {
            get_settings = OSSL_FUNC_core_get_params(entry);
        } else if (entry->function_id == OSSL_FUNC_CORE_NEW_ERROR) {
            provider->new_error = OSSL_FUNC_core_new_error(entry);
        } else if (entry->function_id == OSSL_FUNC_CORE_VSET_ERROR) {
            provider->set_error = OSSL_FUNC_core_vset_error(entry);
        }
    }
    if (get_settings != NULL && provider->new_error != NULL && provider->set_error != NULL &&
        read_settings(provider, get_settings)) {
        provider->library = OSSL_LIB_CTX_new_child(handle, in);
    }
    if (provider->library == NULL) {
        teardown(provider);
        return 0;
    }
    *out = provider_functions;
    *provctx = provider;
    return 1;
}

bool batchrsa_provider_is_reference(const EVP_PKEY *key)
{
    const OSSL_PROVIDER *owner = key != NULL ? EVP_PKEY_get0_provider(key) : NULL;
    size_t length = 0;
    return owner != NULL && OSSL_PROVIDER_get0_dispatch(owner) == provider_functions &&
           EVP_PKEY_get_utf8_string_param(key, PROVIDER_PARAM_SOCKET, NULL, 0, &length);
}

bool batchrsa_provider_get_socket(const EVP_PKEY *key, char *path, size_t capacity)
{
    return batchrsa_provider_is_reference(key) &&
           EVP_PKEY_get_utf8_string_param(key, PROVIDER_PARAM_SOCKET, path, capacity, NULL);
}
