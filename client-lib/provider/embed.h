/*
 * For a program that links the provider in, as the nginx module does, and has no openssl.cnf.
 *
 *     EVP_KEYMGMT_free(EVP_KEYMGMT_fetch(NULL, "RSA", NULL));    the ordinary RSA comes first
 *     OSSL_PROVIDER_add_builtin(NULL, name, batchrsa_provider_init);
 *     OSSL_PROVIDER_try_load(NULL, name, 1);
 *
 * From then on a key reference loads wherever a private key does. The name is the program's choice.
 */
#ifndef PROVIDER_EMBED_H
#define PROVIDER_EMBED_H

#include <openssl/core.h>
#include <openssl/types.h>
#include <stddef.h>

#include "batchrsa.h"

OSSL_provider_init_fn batchrsa_provider_init;

/* True for a key that this copy of the provider read from a key reference. */
bool batchrsa_provider_is_reference(const EVP_PKEY *key);

/* Copies the socket path that a reference's operations use. False for any other key. */
[[nodiscard]] bool batchrsa_provider_get_socket(const EVP_PKEY *key, char *path, size_t capacity);

enum {
    BATCHRSA_HOOK_DETAIL_SIZE = 256
};

/* One private operation. All that it points to stays valid until the hook returns. */
struct batchrsa_hook_call {
    /* BATCHRSA_SOCKET, else the reference's. A hook that declines may change these three first. */
    const char *socket_path;
    unsigned timeout_ms;
    bool hold_back; /* as BATCHRSA_OPTION_HOLD_BACK, for a call that blocks */

    const struct batchrsa_request *request;
    unsigned char *output;
    size_t output_capacity;

    /* For the hook to set: the size when it is done, the error when it has failed. */
    size_t output_size;
    enum batchrsa_error error;
    char detail[BATCHRSA_HOOK_DETAIL_SIZE]; /* from error_get_cause(), or "" */
};

enum batchrsa_hook_result {
    BATCHRSA_HOOK_DONE,
    BATCHRSA_HOOK_FAILED,   /* the provider puts the error on OpenSSL's queue, unless it is 0 */
    BATCHRSA_HOOK_DECLINED, /* the provider asks the daemon itself */
};

/* Runs on the stack of the OpenSSL call that needs the key, so it may pause that call's job. */
typedef enum batchrsa_hook_result batchrsa_hook(struct batchrsa_hook_call *call, void *data);

/* Offers every private operation to hook first; NULL ends that. Call it before threads start. */
void batchrsa_provider_set_hook(batchrsa_hook *hook, void *data);

#endif
