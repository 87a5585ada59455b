/* Reads PKCS #12 bundles, and the other things in DER that lie beside keys, with OSSL_STORE. */
#ifndef KEYS_STORE_H
#define KEYS_STORE_H

#include <stddef.h>
#include <stdint.h>

#include <openssl/store.h>

#include "keys/pkcs8.h"

struct store_result {
    OSSL_STORE_INFO *object; /* the first, or NULL. A bundle's key comes before its certificates */
    bool is_bundle;          /* even one that could not be opened */
    int bundled_keys;        /* of which OSSL_STORE gives only the first */
    bool has_unknown_part;   /* OSSL_STORE passes over it, but it may have been a key */
    bool lacks_cipher;
    struct pkcs8_der encrypted_key; /* the first one's EncryptedPrivateKeyInfo, or empty */
};

/* Asks for the passphrase only if an empty one will not do. The caller frees `object` and
 * `encrypted_key`. */
void store_read(const uint8_t *der, size_t size, const UI_METHOD *asker, void *asker_context,
                struct store_result *result);

/* Returns whether `der` is a bundle with a MAC that is valid for the passphrase. */
[[nodiscard]] bool store_verify_mac(const uint8_t *der, size_t size,
                                    pem_password_cb *get_passphrase, void *context);

#endif
