/* The key schedules as OpenSSL's KDFs, TLS13-KDF and TLS1-PRF. */
#ifndef HANDSHAKE_KDF_H
#define HANDSHAKE_KDF_H

#include <openssl/core.h>

/* Each takes the default provider's algorithm, and gives the functions that stand before it. */
const OSSL_DISPATCH *kdf_tls13_functions(const OSSL_ALGORITHM *stock);
const OSSL_DISPATCH *kdf_tls12_functions(const OSSL_ALGORITHM *stock);

/* Until this call, both forward every derivation to the default provider. */
void kdf_enable(void);

#endif
