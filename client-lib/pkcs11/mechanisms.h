/* The mechanisms, and the requests that they stand for. */
#ifndef PKCS11_MECHANISMS_H
#define PKCS11_MECHANISMS_H

#include "pkcs11/sessions.h"

enum {
    MECHANISM_COUNT = 25
};

/* Stores the mechanisms that `key` may be used with in `types`, and returns their number. */
size_t mechanisms_list_allowed(const struct object *key, CK_MECHANISM_TYPE types[MECHANISM_COUNT]);

/* Sets up a cleared operation, and may leave it half done. The key is NULL for a digest. */
[[nodiscard]] CK_RV mechanism_start(struct operation *operation, enum activity activity,
                                    const CK_MECHANISM *mechanism, const struct object *key);

#endif
