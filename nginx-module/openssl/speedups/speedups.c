#include "speedups.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/params.h>
#include <openssl/provider.h>

#include "ahead.h"
#include "hmac.h"
#include "kdf.h"
#include "stock.h"
#include "x25519.h"

#define KDF_PROVIDER "batchrsa-kdf"
#define X25519_PROVIDER "batchrsa-x25519"

/*
 * OpenSSL fetches the implementation that matches the most optional properties, and the default
 * provider's on a tie. Two properties outscore an operator's "?provider=default".
 */
#define PROPERTIES "batchrsa.handshake=yes,batchrsa.preferred=yes"
#define OPTIONAL_PROPERTIES "?batchrsa.handshake=yes,?batchrsa.preferred=yes"

/* Each list ends with an empty entry. */
static OSSL_ALGORITHM kdfs[3];
static OSSL_ALGORITHM key_managers[2];
static OSSL_ALGORITHM exchanges[2];

/* Both stay loaded until the process exits. */
static OSSL_PROVIDER *kdf_provider;
static OSSL_PROVIDER *x25519_provider;

/* The operator's default property query while ours replaces it, otherwise NULL. */
static char *original_query;

static const OSSL_CORE_HANDLE *handle;
static OSSL_FUNC_provider_register_child_cb_fn *watch_context;
static OSSL_FUNC_provider_deregister_child_cb_fn *stop_watching;

static const OSSL_ALGORITHM *query_kdf(void *provider, int operation, int *no_cache)
{
    (void)provider;
    *no_cache = 0;
    return operation == OSSL_OP_KDF ? kdfs : NULL;
}

static const OSSL_ALGORITHM *query_x25519(void *provider, int operation, int *no_cache)
{
    (void)provider;
    *no_cache = 0;
    switch (operation) {
    case OSSL_OP_KEYMGMT:
        return key_managers;
    case OSSL_OP_KEYEXCH:
        return exchanges;
    default:
        return NULL;
    }
}

struct listener {
    OSSL_CALLBACK *callback;
    void *argument;
};

static int pass_on_x25519(const OSSL_PARAM group[], void *argument)
{
    const struct listener *listener = argument;
    const OSSL_PARAM *algorithm = OSSL_PARAM_locate_const(group, OSSL_CAPABILITY_TLS_GROUP_ALG);
    return algorithm == NULL || strcmp(algorithm->data, "X25519") != 0 ||
           listener->callback(group, listener->argument);
}

/* OpenSSL 3.0 drops a group from a new SSL_CTX unless the provider of its keys names it. */
static int get_capabilities(void *provider, const char *capability, OSSL_CALLBACK *callback,
                            void *argument)
{
    (void)provider;
    return strcmp(capability, "TLS-GROUP") != 0 ||
           OSSL_PROVIDER_get_capabilities(stock_provider, capability, pass_on_x25519,
                                          &(struct listener){callback, argument});
}

static int init_common(const OSSL_CORE_HANDLE *core, const OSSL_DISPATCH *in, void **context)
{
    const OSSL_ALGORITHM upcalls = {.implementation = in};
    handle = core;
    watch_context = OSSL_FUNC_provider_register_child_cb(
        stock_entry(&upcalls, OSSL_FUNC_PROVIDER_REGISTER_CHILD_CB));
    stop_watching = OSSL_FUNC_provider_deregister_child_cb(
        stock_entry(&upcalls, OSSL_FUNC_PROVIDER_DEREGISTER_CHILD_CB));
    *context = stock_context;
    return watch_context != NULL && stop_watching != NULL;
}

static int init_kdf_provider(const OSSL_CORE_HANDLE *core, const OSSL_DISPATCH *in,
                             const OSSL_DISPATCH **out, void **context)
{
    static const OSSL_DISPATCH functions[] = {
        FUNCTION(PROVIDER_QUERY_OPERATION, query_kdf),
        {0, NULL},
    };
    *out = functions;
    return init_common(core, in, context);
}

static int init_x25519_provider(const OSSL_CORE_HANDLE *core, const OSSL_DISPATCH *in,
                                const OSSL_DISPATCH **out, void **context)
{
    static const OSSL_DISPATCH functions[] = {
        FUNCTION(PROVIDER_QUERY_OPERATION, query_x25519),
        FUNCTION(PROVIDER_GET_CAPABILITIES, get_capabilities),
        {0, NULL},
    };
    *out = functions;
    return init_common(core, in, context);
}

static int ignore_provider(const OSSL_CORE_HANDLE *provider, void *argument)
{
    (void)provider;
    (void)argument;
    return 1;
}

static int save_query(const char *query, void *argument)
{
    (void)argument;
    original_query = strdup(query);
    return 1;
}

/*
 * libssl fetches with the default query alone, so our properties join the operator's. Before 3.5,
 * OpenSSL passes that query only to a provider that watches the library context.
 */
static void extend_query(void)
{
    if (original_query == NULL &&
        watch_context(handle, ignore_provider, ignore_provider, save_query, NULL)) {
        stop_watching(handle);
    }
    char *extended = NULL;
    if (original_query != NULL && asprintf(&extended, "%s%s" OPTIONAL_PROPERTIES, original_query,
                                           *original_query != '\0' ? "," : "") >= 0) {
        EVP_set_default_properties(NULL, extended);
        free(extended);
    }
}

static OSSL_ALGORITHM override_algorithm(const OSSL_ALGORITHM *stock, const char *properties,
                                         const OSSL_DISPATCH *(*functions)(const OSSL_ALGORITHM *))
{
    return (OSSL_ALGORITHM){stock->algorithm_names, properties, functions(stock),
                            stock->algorithm_description};
}

static OSSL_PROVIDER *load_provider(const char *name, OSSL_provider_init_fn *init)
{
    return OSSL_PROVIDER_add_builtin(NULL, name, init) ? OSSL_PROVIDER_try_load(NULL, name, 1)
                                                       : NULL;
}

static void load_kdf_provider(void)
{
    if (kdf_provider != NULL) {
        return;
    }
    const OSSL_ALGORITHM *tls13 = stock_algorithm(OSSL_OP_KDF, "TLS13-KDF");
    const OSSL_ALGORITHM *tls12 = stock_algorithm(OSSL_OP_KDF, "TLS1-PRF");
    if (tls13 == NULL || tls12 == NULL || !hashes_find()) {
        return;
    }
    const char *properties = "provider=" KDF_PROVIDER "," PROPERTIES;
    kdfs[0] = override_algorithm(tls13, properties, kdf_tls13_functions);
    kdfs[1] = override_algorithm(tls12, properties, kdf_tls12_functions);
    kdf_provider = load_provider(KDF_PROVIDER, init_kdf_provider);
}

static void load_x25519_provider(const struct x25519_kernel *kernel)
{
    const OSSL_ALGORITHM *keys = stock_algorithm(OSSL_OP_KEYMGMT, "X25519");
    const OSSL_ALGORITHM *exchange = stock_algorithm(OSSL_OP_KEYEXCH, "X25519");
    if (kernel == NULL || keys == NULL || exchange == NULL || !ahead_start(kernel)) {
        return;
    }
    const char *properties = "provider=" X25519_PROVIDER "," PROPERTIES;
    key_managers[0] = override_algorithm(keys, properties, x25519_key_functions);
    exchanges[0] = override_algorithm(exchange, properties, x25519_exchange_functions);
    x25519_provider = load_provider(X25519_PROVIDER, init_x25519_provider);
}

static bool is_fetched_from(const OSSL_PROVIDER *provider, int operation, const char *name)
{
    return provider != NULL && stock_find_provider(operation, name) == provider;
}

void speedups_begin_prefetch(void)
{
    if (!EVP_default_properties_is_fips_enabled(NULL)) {
        load_kdf_provider();
    }
    if (kdf_provider != NULL) {
        extend_query();
    }
}

void speedups_end_prefetch(void)
{
    if (original_query != NULL && EVP_set_default_properties(NULL, original_query)) {
        free(original_query);
        original_query = NULL;
    }
}

struct speedups speedups_start(const struct x25519_kernel *kernel)
{
    if (EVP_default_properties_is_fips_enabled(NULL)) {
        return (struct speedups){};
    }
    load_kdf_provider();
    load_x25519_provider(kernel);
    if (kdf_provider != NULL || x25519_provider != NULL) {
        kdf_enable();
        extend_query();
    }
    /* A mandatory property, such as "provider=default", excludes ours. */
    return (struct speedups){
        .key_schedule = is_fetched_from(kdf_provider, OSSL_OP_KDF, "TLS13-KDF"),
        .x25519 = is_fetched_from(x25519_provider, OSSL_OP_KEYMGMT, "X25519") ? kernel : NULL,
    };
}
