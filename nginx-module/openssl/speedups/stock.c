#include "stock.h"

#include <string.h>

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <openssl/provider.h>

const OSSL_PROVIDER *stock_provider;
void *stock_context;

/* A provider outlives its methods: the library context holds it. */
const OSSL_PROVIDER *stock_find_provider(int operation, const char *name)
{
    const OSSL_PROVIDER *provider = NULL;
    ERR_set_mark();
    if (operation == OSSL_OP_DIGEST) {
        EVP_MD *method = EVP_MD_fetch(NULL, name, NULL);
        provider = method != NULL ? EVP_MD_get0_provider(method) : NULL;
        EVP_MD_free(method);
    } else if (operation == OSSL_OP_MAC) {
        EVP_MAC *method = EVP_MAC_fetch(NULL, name, NULL);
        provider = method != NULL ? EVP_MAC_get0_provider(method) : NULL;
        EVP_MAC_free(method);
    } else if (operation == OSSL_OP_KDF) {
        EVP_KDF *method = EVP_KDF_fetch(NULL, name, NULL);
        provider = method != NULL ? EVP_KDF_get0_provider(method) : NULL;
        EVP_KDF_free(method);
    } else if (operation == OSSL_OP_KEYMGMT) {
        EVP_KEYMGMT *method = EVP_KEYMGMT_fetch(NULL, name, NULL);
        provider = method != NULL ? EVP_KEYMGMT_get0_provider(method) : NULL;
        EVP_KEYMGMT_free(method);
    } else if (operation == OSSL_OP_KEYEXCH) {
        EVP_KEYEXCH *method = EVP_KEYEXCH_fetch(NULL, name, NULL);
        provider = method != NULL ? EVP_KEYEXCH_get0_provider(method) : NULL;
        EVP_KEYEXCH_free(method);
    }
    ERR_pop_to_mark();
    return provider;
}

static bool is_named(const OSSL_ALGORITHM *algorithm, const char *name)
{
    const char *names = algorithm->algorithm_names;
    return strcspn(names, ":") == strlen(name) && strncmp(names, name, strlen(name)) == 0;
}

const OSSL_ALGORITHM *stock_algorithm(int operation, const char *name)
{
    const OSSL_PROVIDER *provider = stock_find_provider(operation, name);
    if (provider == NULL || strcmp(OSSL_PROVIDER_get0_name(provider), "default") != 0) {
        return NULL;
    }
    stock_provider = provider;
    stock_context = OSSL_PROVIDER_get0_provider_ctx(provider);

    /* The default provider's tables are constants, so they are never given back. */
    int no_cache = 0;
    const OSSL_ALGORITHM *each = OSSL_PROVIDER_query_operation(provider, operation, &no_cache);
    for (; each != NULL && each->algorithm_names != NULL; each++) {
        if (is_named(each, name)) {
            return each;
        }
    }
    return NULL;
}

const OSSL_DISPATCH *stock_entry(const OSSL_ALGORITHM *algorithm, int function)
{
    const OSSL_DISPATCH *entry = algorithm->implementation;
    while (entry->function_id != 0 && entry->function_id != function) {
        entry++;
    }
    return entry;
}

void stock_complete(OSSL_DISPATCH *table, const OSSL_ALGORITHM *algorithm)
{
    for (; table->function_id != 0; table++) {
        if (table->function == NULL) {
            table->function = stock_entry(algorithm, table->function_id)->function;
        }
    }
}
