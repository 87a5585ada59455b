#include "pkcs11/state.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include <openssl/crypto.h>

#include "batch_delay.h"
#include "formats/keyref.h"

OSSL_LIB_CTX *own_openssl;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool initialized;
static struct endpoint *daemon_endpoint;
static struct batchrsa_batch_delay batch_delay;

void state_lock(void)
{
    pthread_mutex_lock(&lock);
}

void state_leave(void)
{
    pthread_mutex_unlock(&lock);
}

/* The standard has a child call C_Initialize() for itself. */
static void stop_in_child(void)
{
    initialized = false;
    state_leave();
}

static void set_up(void)
{
    if (pthread_atfork(state_lock, state_leave, stop_in_child) == 0) {
        own_openssl = OSSL_LIB_CTX_new();
    }
}

CK_RV state_enter(void)
{
    state_lock();
    if (!initialized) {
        state_leave();
        return CKR_CRYPTOKI_NOT_INITIALIZED;
    }
    return CKR_OK;
}

CK_RV state_check(CK_SLOT_ID slot)
{
    CK_RV status = state_enter();
    if (status != CKR_OK) {
        return status;
    }
    state_leave();
    return slot < SLOT_COUNT ? CKR_OK : CKR_SLOT_ID_INVALID;
}

struct endpoint *state_daemon(void)
{
    return daemon_endpoint;
}

struct batchrsa_batch_delay state_get_batch_delay(void)
{
    return batch_delay;
}

CK_RV state_start(void (*reset)(void))
{
    pthread_once(&once, set_up);
    struct endpoint *endpoint = NULL;
    if (own_openssl == NULL || endpoint_find(keyref_socket(NULL, NULL), &endpoint) != BATCHRSA_OK) {
        return CKR_GENERAL_ERROR;
    }
    struct batchrsa_batch_delay configured_delay;
    if (!batch_delay_read_environment(&configured_delay)) {
        /* PKCS #11 has no way to return a message. */
        fputs("batchrsa: " BATCH_DELAY_VARIABLE " must be " BATCH_DELAY_SYNTAX "\n", stderr);
        return CKR_GENERAL_ERROR;
    }
    state_lock();
    CK_RV status = initialized ? CKR_CRYPTOKI_ALREADY_INITIALIZED : CKR_OK;
    if (!initialized) {
        reset();
        daemon_endpoint = endpoint;
        batch_delay = configured_delay;
        initialized = true;
    }
    state_leave();
    return status;
}

CK_RV state_stop(void (*reset)(void))
{
    CK_RV status = state_enter();
    if (status == CKR_OK) {
        reset();
        initialized = false;
        struct endpoint *endpoint = daemon_endpoint;
        state_leave();
        /* The program may go on to close all descriptors, or to become another user. */
        endpoint_disconnect(endpoint);
    }
    return status;
}

CK_RV status_of(enum batchrsa_error error)
{
    switch (error) {
    case BATCHRSA_OK:
        return CKR_OK;
    case BATCHRSA_ERROR_SYSTEM:
        return CKR_HOST_MEMORY;
    case BATCHRSA_ERROR_KEY_NOT_LOADED:
        return CKR_KEY_HANDLE_INVALID;
    case BATCHRSA_ERROR_REFUSED:
    case BATCHRSA_ERROR_SMALL_EXPONENT:
        return CKR_KEY_FUNCTION_NOT_PERMITTED;
    case BATCHRSA_ERROR_INPUT_LENGTH:
        return CKR_DATA_LEN_RANGE;
    case BATCHRSA_ERROR_INPUT_RANGE:
    case BATCHRSA_ERROR_DECRYPTION:
        return CKR_ENCRYPTED_DATA_INVALID;
    case BATCHRSA_ERROR_ARGUMENT:
    case BATCHRSA_ERROR_BAD_PARAMETER:
        return CKR_MECHANISM_PARAM_INVALID;
    default:
        return CKR_DEVICE_ERROR;
    }
}

CK_RV give_array(void *room, CK_ULONG *count, const void *items, size_t item_count,
                 size_t item_size)
{
    if (count == NULL) {
        return CKR_ARGUMENTS_BAD;
    }
    bool fits = room == NULL || *count >= item_count;
    *count = item_count;
    if (fits && room != NULL && item_count > 0) {
        memcpy(room, items, item_count * item_size);
    }
    return fits ? CKR_OK : CKR_BUFFER_TOO_SMALL;
}
