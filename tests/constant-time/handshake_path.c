/* X25519 and the key schedule under Valgrind, with their secrets marked undefined. */
#include <stdio.h>
#include <string.h>

#include <openssl/kdf.h>
#include <openssl/params.h>
#include <valgrind/memcheck.h>

#include "common/ct.h"
#include "nginx-module/openssl/speedups/ahead.h"
#include "nginx-module/openssl/speedups/hmac.h"
#include "nginx-module/openssl/speedups/key_schedule.h"

void ct_classify(const void *memory, size_t size)
{
    VALGRIND_MAKE_MEM_UNDEFINED(memory, size);
}

void ct_declassify(const void *memory, size_t size)
{
    VALGRIND_MAKE_MEM_DEFINED(memory, size);
}

static bool is_secret(const uint8_t *byte)
{
    uint8_t undefined_bits = 0;
    return VALGRIND_GET_VBITS(byte, &undefined_bits, 1) == 1 && undefined_bits != 0;
}

static bool agree(const struct x25519_kernel *kernel, uint8_t secret[X25519_BYTES])
{
    struct x25519_request requests[X25519_LANES] = {{.peer = {9}}};
    struct x25519_share share;
    bool ok = ahead_start(kernel) && ahead_agree(requests, X25519_LANES);
    if (ok) {
        ahead_select(0);
    }
    return ok && ahead_take_share(&share) &&
           ahead_take_secret(share.private_key, requests[0].peer, secret) && is_secret(secret);
}

static bool schedule(uint8_t secret[X25519_BYTES])
{
    int mode = EVP_KDF_HKDF_MODE_EXTRACT_ONLY;
    OSSL_PARAM digest = OSSL_PARAM_construct_utf8_string("digest", "SHA2-256", 0);
    OSSL_PARAM tls13[] = {digest,
                          OSSL_PARAM_int("mode", &mode),
                          OSSL_PARAM_octet_string("prefix", "tls13 ", 6),
                          OSSL_PARAM_octet_string("label", "derived", 7),
                          OSSL_PARAM_octet_string("key", secret, X25519_BYTES),
                          OSSL_PARAM_octet_string("salt", secret, X25519_BYTES),
                          OSSL_PARAM_END};
    OSSL_PARAM tls12[] = {digest, OSSL_PARAM_octet_string("secret", secret, X25519_BYTES),
                          OSSL_PARAM_octet_string("seed", "seed", 4), OSSL_PARAM_END};
    uint8_t outputs[2][48];
    return hashes_find() && key_schedule_tls13(tls13, outputs[0], 32) && is_secret(outputs[0]) &&
           key_schedule_tls12(tls12, outputs[1], 48) && is_secret(outputs[1]);
}

int main(void)
{
    bool ok = true;
#if defined(__x86_64__)
    const struct x25519_kernel *kernels[] = {&x25519_avx2, &x25519_ifma_in_c};
    for (size_t i = 0; i < 2 && x25519_avx2.usable(); i++) {
        uint8_t secret[X25519_BYTES];
        ok &= agree(kernels[i], secret) && schedule(secret);
        printf("ran %s\n", kernels[i]->name);
    }
#endif
    return !ok;
}
