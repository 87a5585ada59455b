/* Intel's crypto_mb: eight bare private operations a call, with no padding, blinding or check. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <crypto_mb/rsa.h>
#include <crypto_mb/version.h>
#include <openssl/core_names.h>
#include <openssl/rand.h>
#include <openssl/rsa.h>

#include "bench/timers/peer.h"

enum {
    LANES = 8,
    MAX_BYTES = 512,
    PARTS = 5,
};

static const char *const part_names[PARTS] = {
    OSSL_PKEY_PARAM_RSA_FACTOR1,   OSSL_PKEY_PARAM_RSA_FACTOR2,      OSSL_PKEY_PARAM_RSA_EXPONENT1,
    OSSL_PKEY_PARAM_RSA_EXPONENT2, OSSL_PKEY_PARAM_RSA_COEFFICIENT1,
};

static EVP_PKEY *rsa;
static int bits;
static const mbx_RSA_Method *method;
static int8u *scratch;
static int64u part_words[PARTS][MAX_BYTES / sizeof(int64u)];
static int8u input_bytes[LANES][MAX_BYTES];
static int8u output_bytes[LANES][MAX_BYTES];
static const int64u *parts[PARTS][LANES];
static const int8u *inputs[LANES];
static int8u *outputs[LANES];

const char *peer_version(void)
{
    static char text[32];
    const mbxVersion *version = mbx_getversion();
    snprintf(text, sizeof text, "crypto_mb %d.%d.%d", version->major, version->minor,
             version->patch);
    return text;
}

static bool read_part(int part)
{
    BIGNUM *number = NULL;
    bool ok = EVP_PKEY_get_bn_param(rsa, part_names[part], &number) == 1 &&
              BN_bn2lebinpad(number, (int8u *)part_words[part], MAX_BYTES) == MAX_BYTES;
    BN_free(number);
    for (int lane = 0; lane < LANES; lane++) {
        parts[part][lane] = part_words[part];
    }
    return ok;
}

bool peer_start(EVP_PKEY *key)
{
    rsa = key;
    bits = EVP_PKEY_get_bits(key);
    method = mbx_RSA_private_crt_Method(bits);
    scratch = method == NULL ? NULL : malloc(mbx_RSA_Method_BufSize(method));
    bool ok = scratch != NULL;
    for (int part = 0; part < PARTS; part++) {
        ok = ok && read_part(part);
    }
    for (int lane = 0; lane < LANES; lane++) {
        /* The first byte stays 0, which keeps the input below the modulus. */
        ok = ok && RAND_bytes(input_bytes[lane] + 1, MAX_BYTES - 1) == 1;
        inputs[lane] = input_bytes[lane];
        outputs[lane] = output_bytes[lane];
    }
    return ok;
}

unsigned peer_sign(void)
{
    mbx_status status = mbx_rsa_private_crt_mb8(inputs, outputs, parts[0], parts[1], parts[2],
                                                parts[3], parts[4], bits, method, scratch);
    return status == MBX_STATUS_OK ? LANES : 0;
}

bool peer_verify(void)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(rsa, NULL);
    bool ok = context != NULL && EVP_PKEY_verify_recover_init(context) == 1 &&
              EVP_PKEY_CTX_set_rsa_padding(context, RSA_NO_PADDING) == 1;
    for (int lane = 0; ok && lane < LANES; lane++) {
        int8u recovered[MAX_BYTES];
        size_t length = sizeof recovered;
        ok = EVP_PKEY_verify_recover(context, recovered, &length, outputs[lane], bits / 8) == 1 &&
             memcmp(recovered, inputs[lane], length) == 0;
    }
    EVP_PKEY_CTX_free(context);
    return ok;
}
