/*
 * The signatures that we offer: the general one, and from OpenSSL 3.4 those with a fixed hash, such
 * as RSA-SHA256 and ECDSA-SHA256, which a program fetches by name for EVP_PKEY_sign_message_init().
 *
 * OpenSSL moves the key to the provider of what was fetched, so a reference works only with ours.
 * They have a property of their own, by which openssl.cnf prefers them and nothing else of ours.
 */
#include "provider/operations/signature.h"

#ifdef OSSL_FUNC_SIGNATURE_SIGN_MESSAGE_INIT

struct scheme {
    enum batchrsa_hash hash;
    struct signature *general;
    void *claimed; /* the signature that a message is verified against */
    size_t claimed_size;
};

static void scheme_free(struct scheme *scheme)
{
    if (scheme != NULL) {
        signature_free(scheme->general);
        OPENSSL_free(scheme->claimed);
        OPENSSL_free(scheme);
    }
}

/* Takes over general, which is NULL if it could not be made. */
static struct scheme *scheme_new(enum batchrsa_hash hash, struct signature *general)
{
    struct scheme scheme = {.hash = hash, .general = general};
    struct scheme *made = general != NULL ? OPENSSL_memdup(&scheme, sizeof scheme) : NULL;
    if (made == NULL) {
        signature_free(general);
    }
    return made;
}

static void *scheme_duplicate(const struct scheme *scheme)
{
    struct scheme *copy = scheme_new(scheme->hash, signature_duplicate(scheme->general));
    if (copy == NULL || scheme->claimed_size == 0) {
        return copy;
    }
    copy->claimed = OPENSSL_memdup(scheme->claimed, scheme->claimed_size);
    copy->claimed_size = scheme->claimed_size;
    if (copy->claimed == NULL) {
        scheme_free(copy);
        return NULL;
    }
    return copy;
}

static const char **rsa_types(void)
{
    static const char *types[] = {"RSA", NULL};
    return types;
}

static const char **ec_types(void)
{
    static const char *types[] = {"EC", NULL};
    return types;
}

static int get_params(const struct scheme *scheme, OSSL_PARAM params[])
{
    return signature_get_params(scheme->general, params);
}

static int set_params(struct scheme *scheme, const OSSL_PARAM params[])
{
    const OSSL_PARAM *param = OSSL_PARAM_locate_const(params, OSSL_SIGNATURE_PARAM_SIGNATURE);
    if (param == NULL) {
        return 1;
    }
    OPENSSL_free(scheme->claimed);
    scheme->claimed = NULL;
    scheme->claimed_size = 0;
    return OSSL_PARAM_get_octet_string(param, &scheme->claimed, 0, &scheme->claimed_size);
}

static const OSSL_PARAM *settable_params(void *scheme, void *provider)
{
    static const OSSL_PARAM settable[] = {
        OSSL_PARAM_octet_string(OSSL_SIGNATURE_PARAM_SIGNATURE, NULL, 0),
        OSSL_PARAM_END,
    };
    (void)scheme;
    (void)provider;
    return settable;
}

/* ---- Given a digest ---- */

static int begin(struct scheme *scheme, void *key, const OSSL_PARAM params[],
                 int (*init)(void *, void *, const OSSL_PARAM[]))
{
    OSSL_PARAM fixed[] = {
        provider_hash_param(OSSL_SIGNATURE_PARAM_DIGEST, scheme->hash),
        OSSL_PARAM_END,
    };
    return init(scheme->general, key, fixed) && set_params(scheme, params);
}

static int sign_init(struct scheme *scheme, void *key, const OSSL_PARAM params[])
{
    return begin(scheme, key, params, signature_sign_init);
}

static int verify_init(struct scheme *scheme, void *key, const OSSL_PARAM params[])
{
    return begin(scheme, key, params, signature_verify_init);
}

static int recover_init(struct scheme *scheme, void *key, const OSSL_PARAM params[])
{
    return begin(scheme, key, params, signature_recover_init);
}

static int recover(struct scheme *scheme, unsigned char *out, size_t *out_size, size_t capacity,
                   const unsigned char *in, size_t in_size)
{
    return signature_recover(scheme->general, out, out_size, capacity, in, in_size);
}

/* ---- Given a message ---- */

static int sign_message_init(struct scheme *scheme, void *key, const OSSL_PARAM params[])
{
    return message_sign_init(scheme->general, provider_hash_name(scheme->hash), key, NULL) &&
           set_params(scheme, params);
}

static int sign_update(struct scheme *scheme, const unsigned char *data, size_t size)
{
    return message_sign_update(scheme->general, data, size);
}

static int sign_final(struct scheme *scheme, unsigned char *out, size_t *out_size, size_t capacity)
{
    return message_sign_final(scheme->general, out, out_size, capacity);
}

static int verify_message_init(struct scheme *scheme, void *key, const OSSL_PARAM params[])
{
    return message_verify_init(scheme->general, provider_hash_name(scheme->hash), key, NULL) &&
           set_params(scheme, params);
}

static int verify_update(struct scheme *scheme, const unsigned char *data, size_t size)
{
    return message_verify_update(scheme->general, data, size);
}

static int verify_final(struct scheme *scheme)
{
    return message_verify_final(scheme->general, scheme->claimed, scheme->claimed_size);
}

/* ---- Given either, as the operation was begun ---- */

static int sign(struct scheme *scheme, unsigned char *out, size_t *out_size, size_t capacity,
                const unsigned char *data, size_t size)
{
    struct signature *general = scheme->general;
    return general->message != NULL ? message_sign(general, out, out_size, capacity, data, size)
                                    : signature_sign(general, out, out_size, capacity, data, size);
}

static int verify(struct scheme *scheme, const unsigned char *in, size_t in_size,
                  const unsigned char *data, size_t size)
{
    struct signature *general = scheme->general;
    return (general->message != NULL ? message_verify : signature_verify)(general, in, in_size,
                                                                          data, size);
}

/* OpenSSL does not tell a new context which algorithm it is for, so each needs its own table. */
/* clang-format off */
#define DEFINE_SCHEME(type, name)                                                                  \
    static void *type##name##_new(struct provider *provider, const char *properties)               \
    {                                                                                              \
        return scheme_new(BATCHRSA_##name, signature_new(provider, properties));                   \
    }                                                                                              \
    static const OSSL_DISPATCH type##name##_scheme[] = {                                             \
        DISPATCH(SIGNATURE_NEWCTX, type##name##_new),                                              \
        DISPATCH(SIGNATURE_FREECTX, scheme_free),                                                  \
        DISPATCH(SIGNATURE_DUPCTX, scheme_duplicate),                                              \
        DISPATCH(SIGNATURE_QUERY_KEY_TYPES, type##_types),                                         \
        DISPATCH(SIGNATURE_GET_CTX_PARAMS, get_params),                                            \
        DISPATCH(SIGNATURE_GETTABLE_CTX_PARAMS, signature_gettable_params),                        \
        DISPATCH(SIGNATURE_SET_CTX_PARAMS, set_params),                                            \
        DISPATCH(SIGNATURE_SETTABLE_CTX_PARAMS, settable_params),                                  \
        DISPATCH(SIGNATURE_SIGN_INIT, sign_init),                                                  \
        DISPATCH(SIGNATURE_SIGN, sign),                                                            \
        DISPATCH(SIGNATURE_SIGN_MESSAGE_INIT, sign_message_init),                                  \
        DISPATCH(SIGNATURE_SIGN_MESSAGE_UPDATE, sign_update),                                      \
        DISPATCH(SIGNATURE_SIGN_MESSAGE_FINAL, sign_final),                                        \
        DISPATCH(SIGNATURE_VERIFY_INIT, verify_init),                                              \
        DISPATCH(SIGNATURE_VERIFY, verify),                                                        \
        DISPATCH(SIGNATURE_VERIFY_MESSAGE_INIT, verify_message_init),                              \
        DISPATCH(SIGNATURE_VERIFY_MESSAGE_UPDATE, verify_update),                                  \
        DISPATCH(SIGNATURE_VERIFY_MESSAGE_FINAL, verify_final),                                    \
        DISPATCH(SIGNATURE_VERIFY_RECOVER_INIT, recover_init),                                     \
        DISPATCH(SIGNATURE_VERIFY_RECOVER, recover),                                               \
        DISPATCH_END,                                                                              \
    };
/* clang-format on */

#define DEFINE_SCHEMES(id, ...) DEFINE_SCHEME(rsa, id) DEFINE_SCHEME(ec, id)
GENERAL_HASHES(DEFINE_SCHEMES)

#define SCHEME_ROW(id, name, nid, openssl_name, size)                                              \
    {"RSA-" openssl_name, SCHEME_PROPERTIES, rsa##id##_scheme, NULL},                              \
        {"ECDSA-" openssl_name, SCHEME_PROPERTIES, ec##id##_scheme, NULL},
#define SCHEME_PROPERTIES PROVIDER_PROPERTIES ",batchrsa.scheme=yes"

#endif

/* A scheme's other names, and its OID, are those that the provider `default` gives it. */
const OSSL_ALGORITHM provider_signatures[] = {
    {PROVIDER_OPERATION_NAME, PROVIDER_PROPERTIES, provider_signature, "Signatures in batchrsad"},
#ifdef SCHEME_PROPERTIES
    GENERAL_HASHES(SCHEME_ROW)
#endif
        {0},
};
