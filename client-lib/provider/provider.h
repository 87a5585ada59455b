/*
 * What the provider's files share.
 *
 * OpenSSL hands a request for "RSA" or "EC" to whichever provider it happens to list first, so
 * ordinary keys can land here too. Each key therefore wraps an ordinary EVP_PKEY of another
 * provider, which does everything but the private operations of a reference.
 */
#ifndef PROVIDER_PROVIDER_H
#define PROVIDER_PROVIDER_H

#include <stdatomic.h>
#include <string.h>

#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/params.h>

#include "batchrsa.h"
#include "formats/keyref.h"

#define PROVIDER_PROPERTIES "provider=batchrsa"
#define OTHER_PROVIDERS "provider!=batchrsa"

/* Our general signature and cipher have a name of their own, so that only our keys lead to them. */
#define PROVIDER_OPERATION_NAME "BATCHRSA"

/* A key parameter that only references have. */
#define PROVIDER_PARAM_SOCKET "batchrsa-socket"

/* Importing this parameter makes a probe, which is no key: see export.c. */
#define PROVIDER_PARAM_PROBE "batchrsa-probe"

/* clang-format off */
#define DISPATCH(id, function) {OSSL_FUNC_##id, (void (*)(void))(function)}
#define DISPATCH_END {0, NULL}
/* clang-format on */

/*
 * The types of key, as OpenSSL divides them: a word for C names, OpenSSL's name, and its aliases.
 * OpenSSL does not tell a function which type it is called for, so each gets tables of its own.
 */
/* clang-format off */
#define PROVIDER_KEY_TYPES(ROW)                                                                    \
    ROW(rsa, "RSA", ":rsaEncryption:1.2.840.113549.1.1.1")                                         \
    ROW(pss, "RSA-PSS", ":RSASSA-PSS:1.2.840.113549.1.1.10")                                       \
    ROW(ec, "EC", ":id-ecPublicKey:1.2.840.10045.2.1")                                             \
    ROW(ed25519, "ED25519", ":1.3.101.112")
/* clang-format on */

/* Reasons on OpenSSL's error queue. Those below are the values of enum batchrsa_error. */
enum provider_reason {
    REASON_NOT_OFFERED = 64,
    REASON_BAD_SETTING,
    REASON_DAMAGED_REFERENCE,
    REASON_NEWER_REFERENCE,
    REASON_NO_ORDINARY_KEYS,
    REASON_RESTRICTED,
    REASON_STAYS_IN_DAEMON,
    REASON_END,
};

enum {
    HASH_END = HASH_COUNT + 1
};

struct provider {
    const OSSL_CORE_HANDLE *handle;
    OSSL_FUNC_core_new_error_fn *new_error;
    OSSL_FUNC_core_vset_error_fn *set_error;
    OSSL_LIB_CTX *library;            /* sees the providers that the program has loaded */
    char socket[KEYREF_SOCKET_BYTES]; /* from openssl.cnf, or empty */
    unsigned timeout_ms;
    struct batchrsa_batch_delay batch_delay;
    const char *bad_setting;           /* what is wrong in openssl.cnf, or NULL */
    EVP_MD *_Atomic digests[HASH_END]; /* fetched at first use */
    OSSL_ITEM reasons[REASON_END];
};

struct provider_key {
    struct provider *provider;
    const char *type;   /* OpenSSL's name */
    EVP_PKEY *ordinary; /* of a reference, the public half; NULL in a key that is still empty */
    bool has_public;
    bool has_private;
    const struct key_type *reference; /* its type, or NULL if it is an ordinary key */
    struct batchrsa_key_id id;
    struct keyref_pss pss;
    char socket[KEYREF_SOCKET_BYTES];          /* the one in use */
    char recorded_socket[KEYREF_SOCKET_BYTES]; /* the one in the file */
    OSSL_CALLBACK **probe;                     /* where a probe puts the callback of an export */
};

/* Puts an error on OpenSSL's queue. Returns 0, which is what a provider's function fails with. */
int provider_fail(const struct provider *provider, int reason, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

const OSSL_ITEM *provider_get_reason_strings(struct provider *provider);

/* Whether keys of the type have a curve, which OpenSSL also makes, copies and compares alone. */
static inline bool provider_has_domain(const char *type)
{
    return strcmp(type, "EC") == 0;
}

/* Contexts of another provider: to make a key, and to use key->ordinary. NULL on failure. */
[[nodiscard]] EVP_PKEY_CTX *provider_key_maker(const struct provider *provider, const char *type);
[[nodiscard]] EVP_PKEY_CTX *provider_key_context(const struct provider_key *key);

[[nodiscard]] struct provider_key *provider_key_new(struct provider *provider, const char *type);
[[nodiscard]] struct provider_key *provider_key_from_reference(struct provider *provider,
                                                               const struct keyref *ref);
void provider_key_free(struct provider_key *key);
[[nodiscard]] int provider_key_export(struct provider_key *key, int selection,
                                      OSSL_CALLBACK *callback, void *argument);

/* Has the hook or the daemon do a request with key. Returns 1, or 0 with an error queued. */
[[nodiscard]] int provider_perform(const struct provider_key *key, struct batchrsa_request *request,
                                   unsigned char *output, size_t *output_size, size_t capacity);

[[nodiscard]] int provider_get_capabilities(const struct provider *provider, const char *capability,
                                            OSSL_CALLBACK *callback, void *argument);

extern const OSSL_ALGORITHM provider_signatures[];
extern const OSSL_DISPATCH provider_cipher[];
extern const OSSL_DISPATCH provider_pem_decoder[];
extern const OSSL_DISPATCH provider_pem_encoder[];
extern const OSSL_DISPATCH provider_text_encoder[];

#define DECLARE_TABLES(word, name, aliases)                                                        \
    extern const OSSL_DISPATCH provider_##word##_keymgmt[];                                        \
    extern const OSSL_DISPATCH provider_##word##_decoder[];
PROVIDER_KEY_TYPES(DECLARE_TABLES)

#endif
