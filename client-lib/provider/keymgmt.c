/* Keys: references, and the ordinary keys that OpenSSL imports or generates through us. */
#include "provider/generator.h"
#include "provider/params.h"

#include <string.h>

/* RSA's restrictions mean nothing without a key, but a curve does. */
static bool selects_nothing(const struct provider_key *key, int selection)
{
    int domain = provider_has_domain(key->type) ? OSSL_KEYMGMT_SELECT_DOMAIN_PARAMETERS : 0;
    return (selection & (OSSL_KEYMGMT_SELECT_KEYPAIR | domain)) == 0;
}

static bool holds(const OSSL_PARAM params[], const char *name)
{
    return OSSL_PARAM_locate_const(params, name) != NULL;
}

static int import(struct provider_key *key, int selection, const OSSL_PARAM params[])
{
    if (selects_nothing(key, selection)) {
        return 1;
    }
    if (key->reference != NULL) {
        return provider_fail(key->provider, REASON_NOT_OFFERED, "changing the key");
    }
    const OSSL_PARAM *probe = OSSL_PARAM_locate_const(params, PROVIDER_PARAM_PROBE);
    if (probe != NULL) {
        return OSSL_PARAM_get_octet_ptr(probe, (const void **)&key->probe, NULL);
    }
    EVP_PKEY *ordinary = NULL;
    EVP_PKEY_CTX *maker = provider_key_maker(key->provider, key->type);
    bool made = maker != NULL && EVP_PKEY_fromdata_init(maker) > 0 &&
                EVP_PKEY_fromdata(maker, &ordinary, selection, (OSSL_PARAM *)params) > 0;
    EVP_PKEY_CTX_free(maker);
    if (!made) {
        return 0;
    }
    EVP_PKEY_free(key->ordinary);
    key->ordinary = ordinary;
    key->has_public = (selection & OSSL_KEYMGMT_SELECT_KEYPAIR) != 0 &&
                      (!provider_has_domain(key->type) || holds(params, OSSL_PKEY_PARAM_PUB_KEY));
    key->has_private =
        (selection & OSSL_KEYMGMT_SELECT_PRIVATE_KEY) != 0 &&
        (holds(params, OSSL_PKEY_PARAM_RSA_D) || holds(params, OSSL_PKEY_PARAM_PRIV_KEY));
    return 1;
}

/* Takes over the key that our decoder has made. */
static void *load(const void *reference, size_t size)
{
    struct provider_key **slot = (struct provider_key **)reference;
    if (size != sizeof(void *)) {
        return NULL;
    }
    struct provider_key *key = *slot;
    *slot = NULL;
    return key;
}

static int has(const struct provider_key *key, int selection)
{
    return key != NULL && (key->ordinary != NULL || selects_nothing(key, selection)) &&
           (key->has_public || (selection & OSSL_KEYMGMT_SELECT_PUBLIC_KEY) == 0) &&
           (key->has_private || (selection & OSSL_KEYMGMT_SELECT_PRIVATE_KEY) == 0);
}

static int match(const struct provider_key *a, const struct provider_key *b, int selection)
{
    bool keys = (selection & OSSL_KEYMGMT_SELECT_KEYPAIR) != 0;
    return selects_nothing(a, selection) ||
           (a->ordinary != NULL && b->ordinary != NULL &&
            (keys ? EVP_PKEY_eq : EVP_PKEY_parameters_eq)(a->ordinary, b->ordinary) == 1);
}

/* The daemon has checked the private half of a reference. */
static int validate(const struct provider_key *key, int selection, int depth)
{
    if (selects_nothing(key, selection)) {
        return 1;
    }
    EVP_PKEY_CTX *context = key->ordinary != NULL ? provider_key_context(key) : NULL;
    if (context == NULL) {
        return 0;
    }
    bool quick = depth == OSSL_KEYMGMT_VALIDATE_QUICK_CHECK;
    int valid = 0;
    if ((selection & OSSL_KEYMGMT_SELECT_KEYPAIR) == 0) {
        valid = (quick ? EVP_PKEY_param_check_quick : EVP_PKEY_param_check)(context);
    } else if (key->reference != NULL || (selection & OSSL_KEYMGMT_SELECT_PRIVATE_KEY) == 0) {
        valid = (quick ? EVP_PKEY_public_check_quick : EVP_PKEY_public_check)(context);
    } else if ((selection & OSSL_KEYMGMT_SELECT_PUBLIC_KEY) == 0) {
        valid = EVP_PKEY_private_check(context);
    } else {
        valid = (selection == OSSL_KEYMGMT_SELECT_ALL ? EVP_PKEY_check
                                                      : EVP_PKEY_pairwise_check)(context);
    }
    EVP_PKEY_CTX_free(context);
    return valid > 0;
}

static void *duplicate(const struct provider_key *key, int selection)
{
    struct provider_key *copy = provider_key_new(key->provider, key->type);
    if (copy == NULL || key->ordinary == NULL || selects_nothing(key, selection)) {
        return copy;
    }
    if ((selection & OSSL_KEYMGMT_SELECT_PRIVATE_KEY) != 0) {
        *copy = *key;
        copy->ordinary = EVP_PKEY_dup(key->ordinary);
    } else {
        OSSL_PARAM *params = NULL;
        selection |= OSSL_KEYMGMT_SELECT_ALL_PARAMETERS;
        if (EVP_PKEY_todata(key->ordinary, selection, &params)) {
            import(copy, selection, params);
        }
        OSSL_PARAM_free(params);
    }
    if (copy->ordinary == NULL) {
        provider_key_free(copy);
        return NULL;
    }
    return copy;
}

/* A key exchange gives a bare curve the peer's point in this way. */
static int set_params(struct provider_key *key, const OSSL_PARAM params[])
{
    bool sets_point = holds(params, OSSL_PKEY_PARAM_ENCODED_PUBLIC_KEY);
    if (sets_point && key->reference != NULL) {
        return provider_fail(key->provider, REASON_NOT_OFFERED, "changing the key");
    }
    bool set = key->ordinary != NULL && EVP_PKEY_set_params(key->ordinary, (OSSL_PARAM *)params);
    key->has_public |= set && sets_point;
    return set;
}

static int get_params(struct provider_key *key, OSSL_PARAM params[])
{
    OSSL_PARAM *socket = OSSL_PARAM_locate(params, PROVIDER_PARAM_SOCKET);
    if (socket != NULL && key->reference != NULL &&
        !OSSL_PARAM_set_utf8_string(socket, key->socket)) {
        return 0;
    }
    return key->ordinary == NULL || EVP_PKEY_get_params(key->ordinary, params);
}

/* The ordinary key takes the parameters, so its provider lists them. Those lists are static. */
static const OSSL_PARAM *ordinary_list(const struct provider *provider, const char *type,
                                       const OSSL_PARAM *(*list)(const EVP_KEYMGMT *))
{
    EVP_KEYMGMT *ordinary = EVP_KEYMGMT_fetch(provider->library, type, OTHER_PROVIDERS);
    const OSSL_PARAM *params = ordinary != NULL ? list(ordinary) : NULL;
    EVP_KEYMGMT_free(ordinary);
    return params;
}

/* What import and export carry, of one type or another. OpenSSL does not say which it means. */
static const OSSL_PARAM *number_types(int selection)
{
    static const OSSL_PARAM numbers[] = {
        OSSL_PARAM_BN(OSSL_PKEY_PARAM_RSA_N, NULL, 0),
        OSSL_PARAM_BN(OSSL_PKEY_PARAM_RSA_E, NULL, 0),
        OSSL_PARAM_BN(OSSL_PKEY_PARAM_RSA_D, NULL, 0),
        OSSL_PARAM_BN(OSSL_PKEY_PARAM_RSA_FACTOR1, NULL, 0),
        OSSL_PARAM_BN(OSSL_PKEY_PARAM_RSA_FACTOR2, NULL, 0),
        OSSL_PARAM_BN(OSSL_PKEY_PARAM_RSA_EXPONENT1, NULL, 0),
        OSSL_PARAM_BN(OSSL_PKEY_PARAM_RSA_EXPONENT2, NULL, 0),
        OSSL_PARAM_BN(OSSL_PKEY_PARAM_RSA_COEFFICIENT1, NULL, 0),
        OSSL_PARAM_utf8_string(OSSL_PKEY_PARAM_RSA_DIGEST, NULL, 0),
        OSSL_PARAM_utf8_string(OSSL_PKEY_PARAM_RSA_MGF1_DIGEST, NULL, 0),
        OSSL_PARAM_int(OSSL_PKEY_PARAM_RSA_PSS_SALTLEN, NULL),
        OSSL_PARAM_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, NULL, 0),
        OSSL_PARAM_octet_string(OSSL_PKEY_PARAM_PUB_KEY, NULL, 0),
        OSSL_PARAM_BN(OSSL_PKEY_PARAM_PRIV_KEY, NULL, 0),
        OSSL_PARAM_END,
    };
    return (selection & OSSL_KEYMGMT_SELECT_KEYPAIR) != 0 ? numbers : NULL;
}

/* For the operations that are not ours, OpenSSL moves an ordinary key to their provider. */
static const char *operation_name(const char *type, int operation)
{
    bool is_rsa = strncmp(type, "RSA", strlen("RSA")) == 0;
    if (operation == OSSL_OP_SIGNATURE || (operation == OSSL_OP_ASYM_CIPHER && is_rsa)) {
        return PROVIDER_OPERATION_NAME;
    }
    if (operation == OSSL_OP_KEYEXCH && provider_has_domain(type)) {
        return "ECDH";
    }
    return is_rsa ? "RSA" : type;
}

/* clang-format off */
#define KEYMGMT_OF_ANY_TYPE \
    DISPATCH(KEYMGMT_FREE, provider_key_free), \
    DISPATCH(KEYMGMT_LOAD, load), \
    DISPATCH(KEYMGMT_DUP, duplicate), \
    DISPATCH(KEYMGMT_HAS, has), \
    DISPATCH(KEYMGMT_MATCH, match), \
    DISPATCH(KEYMGMT_VALIDATE, validate), \
    DISPATCH(KEYMGMT_IMPORT, import), \
    DISPATCH(KEYMGMT_IMPORT_TYPES, number_types), \
    DISPATCH(KEYMGMT_EXPORT, provider_key_export), \
    DISPATCH(KEYMGMT_EXPORT_TYPES, number_types), \
    DISPATCH(KEYMGMT_GET_PARAMS, get_params), \
    DISPATCH(KEYMGMT_SET_PARAMS, set_params), \
    DISPATCH(KEYMGMT_GEN_SET_PARAMS, generator_set), \
    DISPATCH(KEYMGMT_GEN_SET_TEMPLATE, generator_set_template), \
    DISPATCH(KEYMGMT_GEN, generator_run), \
    DISPATCH(KEYMGMT_GEN_CLEANUP, generator_free)
/* clang-format on */

#define DEFINE_KEYMGMT(word, name, aliases)                                                        \
    static void *word##_new(struct provider *provider)                                             \
    {                                                                                              \
        return provider_key_new(provider, name);                                                   \
    }                                                                                              \
    static void *word##_generator(struct provider *provider, int selection,                        \
                                  const OSSL_PARAM params[])                                       \
    {                                                                                              \
        return generator_new(provider, name, selection, params);                                   \
    }                                                                                              \
    static const OSSL_PARAM *word##_gettable(void *provider)                                       \
    {                                                                                              \
        return ordinary_list(provider, name, EVP_KEYMGMT_gettable_params);                         \
    }                                                                                              \
    static const OSSL_PARAM *word##_settable(void *provider)                                       \
    {                                                                                              \
        return ordinary_list(provider, name, EVP_KEYMGMT_settable_params);                         \
    }                                                                                              \
    static const OSSL_PARAM *word##_generator_settable(void *generator, void *provider)            \
    {                                                                                              \
        (void)generator;                                                                           \
        return ordinary_list(provider, name, EVP_KEYMGMT_gen_settable_params);                     \
    }                                                                                              \
    static const char *word##_operation(int operation)                                             \
    {                                                                                              \
        return operation_name(name, operation);                                                    \
    }                                                                                              \
    const OSSL_DISPATCH provider_##word##_keymgmt[] = {                                            \
        DISPATCH(KEYMGMT_NEW, word##_new),                                                         \
        DISPATCH(KEYMGMT_GEN_INIT, word##_generator),                                              \
        DISPATCH(KEYMGMT_GETTABLE_PARAMS, word##_gettable),                                        \
        DISPATCH(KEYMGMT_SETTABLE_PARAMS, word##_settable),                                        \
        DISPATCH(KEYMGMT_GEN_SETTABLE_PARAMS, word##_generator_settable),                          \
        DISPATCH(KEYMGMT_QUERY_OPERATION_NAME, word##_operation),                                  \
        KEYMGMT_OF_ANY_TYPE,                                                                       \
        DISPATCH_END,                                                                              \
    };

PROVIDER_KEY_TYPES(DEFINE_KEYMGMT)
