#include "x25519.h"

#include <string.h>

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/params.h>

#include "ahead.h"
#include "stock.h"

struct generator {
    void *stock;
    bool random_pair; /* not a blank key, nor one that is derived from a seed */
};

/* OpenSSL's context holds the keys. */
struct exchange {
    void *stock;
    void *own;
    void *peer;
};

static const OSSL_ALGORITHM *stock_keys;
static const OSSL_ALGORITHM *stock_exchange;

#define KEYS(name, ID) OSSL_FUNC_keymgmt_##name(stock_entry(stock_keys, OSSL_FUNC_KEYMGMT_##ID))
#define EXCHANGE(name, ID)                                                                         \
    OSSL_FUNC_keyexch_##name(stock_entry(stock_exchange, OSSL_FUNC_KEYEXCH_##ID))

static void note_params(struct generator *generator, const OSSL_PARAM *params)
{
    for (; params != NULL && params->key != NULL; params++) {
        if (strcmp(params->key, OSSL_PKEY_PARAM_GROUP_NAME) != 0) {
            generator->random_pair = false;
        }
    }
}

static void *generator_create(void *provider, int selection, const OSSL_PARAM params[])
{
    struct generator *generator = OPENSSL_malloc(sizeof *generator);
    if (generator == NULL) {
        return NULL;
    }
    generator->stock = KEYS(gen_init, GEN_INIT)(provider, selection, params);
    if (generator->stock == NULL) {
        OPENSSL_free(generator);
        return NULL;
    }
    generator->random_pair = (selection & OSSL_KEYMGMT_SELECT_KEYPAIR) != 0;
    note_params(generator, params);
    return generator;
}

static int generator_set_params(void *context, const OSSL_PARAM params[])
{
    struct generator *generator = context;
    note_params(generator, params);
    return KEYS(gen_set_params, GEN_SET_PARAMS)(generator->stock, params);
}

static void *key_from(struct x25519_share *share)
{
    const OSSL_PARAM halves[] = {
        OSSL_PARAM_octet_string(OSSL_PKEY_PARAM_PRIV_KEY, share->private_key, X25519_BYTES),
        OSSL_PARAM_octet_string(OSSL_PKEY_PARAM_PUB_KEY, share->public_key, X25519_BYTES),
        OSSL_PARAM_END,
    };
    void *key = KEYS(new, NEW)(stock_context);
    if (key != NULL && !KEYS(import, IMPORT)(key, OSSL_KEYMGMT_SELECT_KEYPAIR, halves)) {
        KEYS(free, FREE)(key);
        return NULL;
    }
    return key;
}

static void *generate(void *context, OSSL_CALLBACK *progress, void *argument)
{
    struct generator *generator = context;
    struct x25519_share share;
    if (!generator->random_pair || !ahead_take_share(&share)) {
        return KEYS(gen, GEN)(generator->stock, progress, argument);
    }
    void *key = key_from(&share);
    explicit_bzero(&share, sizeof share);
    return key;
}

static void generator_destroy(void *context)
{
    struct generator *generator = context;
    if (generator != NULL) {
        KEYS(gen_cleanup, GEN_CLEANUP)(generator->stock);
        OPENSSL_free(generator);
    }
}

const OSSL_DISPATCH *x25519_key_functions(const OSSL_ALGORITHM *stock)
{
    static OSSL_DISPATCH functions[] = {
        FUNCTION(KEYMGMT_GEN_INIT, generator_create),
        FUNCTION(KEYMGMT_GEN_SET_PARAMS, generator_set_params),
        FUNCTION(KEYMGMT_GEN, generate),
        FUNCTION(KEYMGMT_GEN_CLEANUP, generator_destroy),
        FUNCTION(KEYMGMT_GEN_SETTABLE_PARAMS, NULL),
        FUNCTION(KEYMGMT_NEW, NULL),
        FUNCTION(KEYMGMT_FREE, NULL),
        FUNCTION(KEYMGMT_DUP, NULL),
        FUNCTION(KEYMGMT_LOAD, NULL),
        FUNCTION(KEYMGMT_HAS, NULL),
        FUNCTION(KEYMGMT_MATCH, NULL),
        FUNCTION(KEYMGMT_VALIDATE, NULL),
        FUNCTION(KEYMGMT_GET_PARAMS, NULL),
        FUNCTION(KEYMGMT_GETTABLE_PARAMS, NULL),
        FUNCTION(KEYMGMT_SET_PARAMS, NULL),
        FUNCTION(KEYMGMT_SETTABLE_PARAMS, NULL),
        FUNCTION(KEYMGMT_IMPORT, NULL),
        FUNCTION(KEYMGMT_IMPORT_TYPES, NULL),
        FUNCTION(KEYMGMT_EXPORT, NULL),
        FUNCTION(KEYMGMT_EXPORT_TYPES, NULL),
        {0, NULL},
    };
    stock_keys = stock;
    stock_complete(functions, stock);
    return functions;
}

/* Takes OpenSSL's context, which may be NULL. */
static struct exchange *exchange_around(void *stock, void *own, void *peer)
{
    if (stock == NULL) {
        return NULL;
    }
    struct exchange *exchange = OPENSSL_malloc(sizeof *exchange);
    if (exchange == NULL) {
        EXCHANGE(freectx, FREECTX)(stock);
        return NULL;
    }
    *exchange = (struct exchange){stock, own, peer};
    return exchange;
}

static void *exchange_create(void *provider)
{
    return exchange_around(EXCHANGE(newctx, NEWCTX)(provider), NULL, NULL);
}

static void *exchange_duplicate(void *context)
{
    struct exchange *exchange = context;
    return exchange_around(EXCHANGE(dupctx, DUPCTX)(exchange->stock), exchange->own,
                           exchange->peer);
}

static void exchange_destroy(void *context)
{
    struct exchange *exchange = context;
    if (exchange != NULL) {
        EXCHANGE(freectx, FREECTX)(exchange->stock);
        OPENSSL_free(exchange);
    }
}

static int exchange_init(void *context, void *key, const OSSL_PARAM params[])
{
    struct exchange *exchange = context;
    int ok = EXCHANGE(init, INIT)(exchange->stock, key, params);
    exchange->own = ok ? key : NULL;
    return ok;
}

static int exchange_set_peer(void *context, void *key)
{
    struct exchange *exchange = context;
    int ok = EXCHANGE(set_peer, SET_PEER)(exchange->stock, key);
    exchange->peer = ok ? key : NULL;
    return ok;
}

static bool read_half(void *key, const char *name, uint8_t half[X25519_BYTES])
{
    OSSL_PARAM params[] = {OSSL_PARAM_octet_string(name, half, X25519_BYTES), OSSL_PARAM_END};
    return key != NULL && KEYS(get_params, GET_PARAMS)(key, params) &&
           params[0].return_size == X25519_BYTES;
}

static bool was_agreed_ahead(const struct exchange *exchange, uint8_t secret[X25519_BYTES])
{
    uint8_t private_key[X25519_BYTES];
    uint8_t peer[X25519_BYTES];
    bool found = read_half(exchange->own, OSSL_PKEY_PARAM_PRIV_KEY, private_key) &&
                 read_half(exchange->peer, OSSL_PKEY_PARAM_PUB_KEY, peer) &&
                 ahead_take_secret(private_key, peer, secret);
    explicit_bzero(private_key, sizeof private_key);
    return found;
}

static int derive(void *context, unsigned char *secret, size_t *size, size_t capacity)
{
    struct exchange *exchange = context;
    if (secret != NULL && capacity >= X25519_BYTES && was_agreed_ahead(exchange, secret)) {
        *size = X25519_BYTES;
        return 1;
    }
    return EXCHANGE(derive, DERIVE)(exchange->stock, secret, size, capacity);
}

const OSSL_DISPATCH *x25519_exchange_functions(const OSSL_ALGORITHM *stock)
{
    static const OSSL_DISPATCH functions[] = {
        FUNCTION(KEYEXCH_NEWCTX, exchange_create),
        FUNCTION(KEYEXCH_DUPCTX, exchange_duplicate),
        FUNCTION(KEYEXCH_FREECTX, exchange_destroy),
        FUNCTION(KEYEXCH_INIT, exchange_init),
        FUNCTION(KEYEXCH_SET_PEER, exchange_set_peer),
        FUNCTION(KEYEXCH_DERIVE, derive),
        {0, NULL},
    };
    stock_exchange = stock;
    return functions;
}
