/* The one call, and what it sets up for the whole process. */
#include "cooperative/cooperative.h"

#include <string.h>

#include <openssl/err.h>
#include <openssl/provider.h>

static bool ready;

static void set_up(void)
{
    if (!OPENSSL_init_ssl(0, NULL)) {
        return;
    }
    cooperative_load_error_strings();
    cooperative_library = OSSL_LIB_CTX_new();
    ready =
        cooperative_library != NULL && OSSL_PROVIDER_load(cooperative_library, "default") != NULL &&
        OSSL_PROVIDER_add_builtin(cooperative_library, COOPERATIVE_PROVIDER_NAME,
                                  cooperative_provider_init) &&
        OSSL_PROVIDER_load(cooperative_library, COOPERATIVE_PROVIDER_NAME) != NULL && hello_init();
}

/*
 * Lays the caller's options over the defaults. One built against an earlier header has fewer. One
 * built against a later header is welcome, unless it sets a field that we would ignore.
 */
static bool adopt_options(struct batchrsa_cooperative_options *options,
                          const struct batchrsa_cooperative_options *given)
{
    size_t first_size =
        offsetof(struct batchrsa_cooperative_options, reserved) + sizeof given->reserved;
    if (given->struct_size < first_size) {
        return false;
    }
    for (size_t i = sizeof *options; i < given->struct_size; i++) {
        if (((const uint8_t *)given)[i] != 0) {
            return false;
        }
    }
    memcpy(options, given,
           given->struct_size < sizeof *options ? given->struct_size : sizeof *options);
    return options->reserved == 0 && (options->modes & ~BATCHRSA_ALL_MODES) == 0 &&
           options->min_exponent >= 3 && options->max_puzzle_bits <= BATCHRSA_MAX_PUZZLE_BITS;
}

SSL_CTX *batchrsa_cooperative_context(const struct batchrsa_cooperative_options *options)
{
    static CRYPTO_ONCE once = CRYPTO_ONCE_STATIC_INIT;
    if (!CRYPTO_THREAD_run_once(&once, set_up) || !ready) {
        ERR_raise(ERR_LIB_SSL, ERR_R_INIT_FAIL);
        return NULL;
    }
    struct batchrsa_cooperative_options adopted = BATCHRSA_COOPERATIVE_OPTIONS_INIT;
    if (options != NULL && !adopt_options(&adopted, options)) {
        cooperative_fail(COOPERATIVE_BAD_OPTIONS);
        return NULL;
    }
    SSL_CTX *context =
        SSL_CTX_new_ex(cooperative_library, COOPERATIVE_PROPERTIES, TLS_client_method());
    if (context == NULL || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        !SSL_CTX_set_max_proto_version(context, TLS1_2_VERSION) ||
        !SSL_CTX_set_cipher_list(context, "AES128-GCM-SHA256:AES256-GCM-SHA384") ||
        !hello_attach(context, &adopted)) {
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    return context;
}
