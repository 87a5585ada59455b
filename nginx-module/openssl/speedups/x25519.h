/*
 * X25519 as OpenSSL's key management and key exchange. The keys are the default provider's own
 * objects, and so are the functions, except two: a new key and an agreement come from ahead.h if it
 * has them.
 */
#ifndef HANDSHAKE_X25519_H
#define HANDSHAKE_X25519_H

#include <openssl/core.h>

/* Each takes the default provider's algorithm, and gives the functions that stand before it. */
const OSSL_DISPATCH *x25519_key_functions(const OSSL_ALGORITHM *stock);
const OSSL_DISPATCH *x25519_exchange_functions(const OSSL_ALGORITHM *stock);

#endif
