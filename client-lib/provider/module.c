/* The one symbol of batchrsa.so. Programs that embed the provider leave this file out. */
#include "provider/embed.h"

#include <openssl/crypto.h>

BATCHRSA_API int OSSL_provider_init(const OSSL_CORE_HANDLE *handle, const OSSL_DISPATCH *in,
                                    const OSSL_DISPATCH **out, void **provctx)
{
    /*
     * A program with an OpenSSL of its own tears us down as it exits, and our libcrypto must not
     * have ended before that. Where we share the program's, this comes too late to change anything.
     */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    return batchrsa_provider_init(handle, in, out, provctx);
}
