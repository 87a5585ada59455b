#include "keys/baseline.h"

#include <stdlib.h>
#include <sys/param.h>

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>

#include "common/units.h"

enum {
    /* The first sample includes OpenSSL's set-up of the key. Noise only ever adds to a sample. */
    MIN_SAMPLES = 3,
    MAX_SAMPLES = 16,
    MAX_SIGNATURE_BYTES = 2048,
};

/* Further samples are taken only while their total is below this. */
static const uint64_t SAMPLING_BUDGET = 10 * MILLISECOND;

struct cached_cost {
    struct cached_cost *next;
    int type;
    int bits;
    int extra_prime_count;
    uint64_t cost;
};

/* Returns 0 on failure. The signature is discarded. */
static uint64_t time_signature(const EVP_PKEY *key)
{
    static const uint8_t message[32];
    uint8_t signature[MAX_SIGNATURE_BYTES];
    size_t size = sizeof signature;
    uint64_t cost = 0;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    if (context != nullptr &&
        EVP_DigestSignInit(context, nullptr, nullptr, nullptr, (EVP_PKEY *)key) == 1) {
        uint64_t start = clock_thread_cpu();
        if (EVP_DigestSign(context, signature, &size, message, sizeof message) == 1) {
            cost = clock_thread_cpu() - start;
        }
    }
    EVP_MD_CTX_free(context);
    OPENSSL_cleanse(signature, sizeof signature);
    return cost;
}

uint64_t baseline_measure_cost(const EVP_PKEY *key)
{
    uint64_t least = UINT64_MAX;
    uint64_t total = 0;
    ERR_set_mark();
    for (int i = 0; i < MIN_SAMPLES || (i < MAX_SAMPLES && total < SAMPLING_BUDGET); i++) {
        uint64_t cost = time_signature(key);
        least = MIN(least, cost);
        total += cost;
    }
    ERR_pop_to_mark();
    return least;
}

/* With no buffers, OpenSSL reports only the sizes of the primes that exist. */
static int count_extra_primes(const EVP_PKEY *key)
{
    OSSL_PARAM primes[] = {
        OSSL_PARAM_BN(OSSL_PKEY_PARAM_RSA_FACTOR3, nullptr, 0),
        OSSL_PARAM_BN(OSSL_PKEY_PARAM_RSA_FACTOR4, nullptr, 0),
        OSSL_PARAM_BN(OSSL_PKEY_PARAM_RSA_FACTOR5, nullptr, 0),
        OSSL_PARAM_END,
    };
    EVP_PKEY_get_params(key, primes);
    return OSSL_PARAM_modified(&primes[0]) + OSSL_PARAM_modified(&primes[1]) +
           OSSL_PARAM_modified(&primes[2]);
}

uint64_t baseline_get_cost(const EVP_PKEY *key)
{
    static struct cached_cost *cache;
    struct cached_cost entry = {
        .next = cache,
        .type = EVP_PKEY_get_base_id(key),
        .bits = EVP_PKEY_get_bits(key),
        .extra_prime_count = count_extra_primes(key),
    };
    for (const struct cached_cost *known = cache; known != nullptr; known = known->next) {
        if (known->type == entry.type && known->bits == entry.bits &&
            known->extra_prime_count == entry.extra_prime_count) {
            return known->cost;
        }
    }
    entry.cost = baseline_measure_cost(key);
    struct cached_cost *copy = entry.cost != 0 ? malloc(sizeof *copy) : nullptr;
    if (copy != nullptr) {
        *copy = entry;
        cache = copy;
    }
    return entry.cost;
}
