/*
 * libssl makes a context, derives once with all its parameters, and frees it. That is what we
 * answer. At any other use the context gets one of OpenSSL's, which is told what came before.
 */
#include "kdf.h"

#include <string.h>

#include <openssl/crypto.h>
#include <openssl/params.h>

#include "key_schedule.h"
#include "stock.h"

enum {
    MOST_PARAMS = 8,
    ROOM = 512
};

struct kind {
    key_schedule *schedule;
    const OSSL_ALGORITHM *stock;
};

struct kdf {
    const struct kind *kind;
    void *stock;
    size_t used; /* of the room; 0 until we have answered */
    OSSL_PARAM params[MOST_PARAMS + 1];
    alignas(uint64_t) uint8_t room[ROOM];
};

static struct kind tls13 = {.schedule = key_schedule_tls13};
static struct kind tls12 = {.schedule = key_schedule_tls12};

static bool is_enabled;

#define STOCK(kdf, name, ID)                                                                       \
    OSSL_FUNC_kdf_##name(stock_entry((kdf)->kind->stock, OSSL_FUNC_KDF_##ID))

static struct kdf *create(const struct kind *kind)
{
    struct kdf *kdf = OPENSSL_malloc(sizeof *kdf);
    if (kdf != NULL) {
        kdf->kind = kind;
        kdf->stock = NULL;
        kdf->used = 0;
    }
    return kdf;
}

static void *create_tls13(void *provider)
{
    (void)provider;
    return create(&tls13);
}

static void *create_tls12(void *provider)
{
    (void)provider;
    return create(&tls12);
}

static void reset(void *context)
{
    struct kdf *kdf = context;
    if (kdf->stock != NULL) {
        STOCK(kdf, freectx, FREECTX)(kdf->stock);
        kdf->stock = NULL;
    }
    explicit_bzero(kdf->room, kdf->used);
    kdf->used = 0;
}

static void destroy(void *context)
{
    if (context != NULL) {
        reset(context);
        OPENSSL_free(context);
    }
}

/* Copies the parameters, if they fit. A zero follows each, as text may need one. */
static bool remember(struct kdf *kdf, const OSSL_PARAM *params)
{
    size_t count = 0;
    for (; params[count].key != NULL; count++) {
        OSSL_PARAM param = params[count];
        size_t key_size = strlen(param.key) + 1;
        if (count == MOST_PARAMS || param.data_size > ROOM ||
            param.data_size + key_size + alignof(uint64_t) > ROOM - kdf->used) {
            return false;
        }
        uint8_t *place = kdf->room + kdf->used;
        if (param.data != NULL) {
            param.data = memcpy(place, param.data, param.data_size);
        }
        place[param.data_size] = 0;
        param.key = memcpy(place + param.data_size + 1, param.key, key_size);
        kdf->used += (param.data_size + key_size + alignof(uint64_t)) & -alignof(uint64_t);
        kdf->params[count] = param;
    }
    kdf->params[count] = (OSSL_PARAM)OSSL_PARAM_END;
    return true;
}

static bool hand_over(struct kdf *kdf)
{
    if (kdf->stock != NULL) {
        return true;
    }
    void *stock = STOCK(kdf, newctx, NEWCTX)(stock_context);
    if (stock != NULL && kdf->used > 0 &&
        !STOCK(kdf, set_ctx_params, SET_CTX_PARAMS)(stock, kdf->params)) {
        STOCK(kdf, freectx, FREECTX)(stock);
        return false;
    }
    kdf->stock = stock;
    return stock != NULL;
}

static int derive(void *context, unsigned char *out, size_t size, const OSSL_PARAM params[])
{
    struct kdf *kdf = context;
    if (is_enabled && kdf->stock == NULL && kdf->used == 0 && params != NULL && out != NULL) {
        if (remember(kdf, params) && kdf->kind->schedule(kdf->params, out, size)) {
            return 1;
        }
        reset(kdf);
    }
    return hand_over(kdf) && STOCK(kdf, derive, DERIVE)(kdf->stock, out, size, params);
}

static int set_params(void *context, const OSSL_PARAM params[])
{
    struct kdf *kdf = context;
    return hand_over(kdf) && STOCK(kdf, set_ctx_params, SET_CTX_PARAMS)(kdf->stock, params);
}

static int get_params(void *context, OSSL_PARAM params[])
{
    struct kdf *kdf = context;
    return hand_over(kdf) ? STOCK(kdf, get_ctx_params, GET_CTX_PARAMS)(kdf->stock, params) : 0;
}

/* OpenSSL 3.0 cannot copy its own. */
static void *duplicate(void *context)
{
    struct kdf *kdf = context;
    OSSL_FUNC_kdf_dupctx_fn *duplicate_stock = STOCK(kdf, dupctx, DUPCTX);
    struct kdf *copy = duplicate_stock != NULL && hand_over(kdf) ? create(kdf->kind) : NULL;
    if (copy == NULL) {
        return NULL;
    }
    copy->stock = duplicate_stock(kdf->stock);
    if (copy->stock == NULL) {
        destroy(copy);
        return NULL;
    }
    return copy;
}

/* OpenSSL's lists of parameters are constants, whatever the context. */
#define FUNCTIONS(create_kind)                                                                     \
    {                                                                                              \
        FUNCTION(KDF_NEWCTX, create_kind),                                                         \
        FUNCTION(KDF_DUPCTX, duplicate),                                                           \
        FUNCTION(KDF_FREECTX, destroy),                                                            \
        FUNCTION(KDF_RESET, reset),                                                                \
        FUNCTION(KDF_DERIVE, derive),                                                              \
        FUNCTION(KDF_SET_CTX_PARAMS, set_params),                                                  \
        FUNCTION(KDF_GET_CTX_PARAMS, get_params),                                                  \
        FUNCTION(KDF_SETTABLE_CTX_PARAMS, NULL),                                                   \
        FUNCTION(KDF_GETTABLE_CTX_PARAMS, NULL),                                                   \
        {0, NULL},                                                                                 \
    }

void kdf_enable(void)
{
    is_enabled = true;
}

const OSSL_DISPATCH *kdf_tls13_functions(const OSSL_ALGORITHM *stock)
{
    static OSSL_DISPATCH functions[] = FUNCTIONS(create_tls13);
    tls13.stock = stock;
    stock_complete(functions, stock);
    return functions;
}

const OSSL_DISPATCH *kdf_tls12_functions(const OSSL_ALGORITHM *stock)
{
    static OSSL_DISPATCH functions[] = FUNCTIONS(create_tls12);
    tls12.stock = stock;
    stock_complete(functions, stock);
    return functions;
}
