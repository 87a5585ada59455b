/* OpenSSL or AWS-LC: one signature at a time, padded, blinded and checked as the library does. */
#include <stdint.h>

#include <openssl/crypto.h>

#include "bench/timers/peer.h"

static EVP_PKEY_CTX *context;
static const uint8_t digest[32] = {1};
static uint8_t signature[1024];
static size_t length;

const char *peer_version(void)
{
#ifdef OPENSSL_IS_AWSLC
    return "AWS-LC " AWSLC_VERSION_NUMBER_STRING;
#else
    return "OpenSSL " OPENSSL_VERSION_STR;
#endif
}

bool peer_start(EVP_PKEY *key)
{
    context = EVP_PKEY_CTX_new(key, NULL);
    return context != NULL && EVP_PKEY_sign_init(context) == 1 &&
           EVP_PKEY_CTX_set_signature_md(context, EVP_sha256()) == 1;
}

unsigned peer_sign(void)
{
    length = sizeof signature;
    return EVP_PKEY_sign(context, signature, &length, digest, sizeof digest) == 1;
}

bool peer_verify(void)
{
    return EVP_PKEY_verify_init(context) == 1 &&
           EVP_PKEY_CTX_set_signature_md(context, EVP_sha256()) == 1 &&
           EVP_PKEY_verify(context, signature, length, digest, sizeof digest) == 1;
}
