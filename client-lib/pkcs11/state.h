/* What the parts of the PKCS #11 module share. */
#ifndef PKCS11_STATE_H
#define PKCS11_STATE_H

#include <openssl/types.h>
#include <p11-kit/pkcs11.h>

#include "endpoint.h"

/* Java, libp11 and crypto11 use no key of a token that lists an Ed25519 key. */
enum {
    MAIN_SLOT,
    ED25519_SLOT,
    SLOT_COUNT,
};

/* Set by the first C_Initialize(), and kept from then on. */
extern OSSL_LIB_CTX *own_openssl; /* the program's may have a provider that leads back here */

/* Takes the module's lock, which guards sessions and objects. On failure it is not held. */
[[nodiscard]] CK_RV state_enter(void);
void state_leave(void);
void state_lock(void); /* whether the module is initialized or not */

/* Only the check that state_enter() makes, and that of the slot. */
[[nodiscard]] CK_RV state_check(CK_SLOT_ID slot);

/* With the lock. */
struct endpoint *state_daemon(void);
struct batchrsa_batch_delay state_get_batch_delay(void);

/* `reset` runs under the lock, and drops what an earlier life or a parent process left. */
[[nodiscard]] CK_RV state_start(void (*reset)(void));
[[nodiscard]] CK_RV state_stop(void (*reset)(void));

CK_RV status_of(enum batchrsa_error error);

/* The standard's way to return an array: its size alone, or all of it, or that room is short. */
[[nodiscard]] CK_RV give_array(void *room, CK_ULONG *count, const void *items, size_t item_count,
                               size_t item_size);

#endif
