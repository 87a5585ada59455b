/* A family on an engine, with OpenSSL beside it to say what each pass should give. */
#ifndef TESTS_PASS_RIG_H
#define TESTS_PASS_RIG_H

#include "rsa/batch/batch.h"
#include "rsa/cooperative/split.h"
#include "tests/unit/crypto/key_maker.h"

enum {
    RIG_MAX_KEYS = 20
};

struct rig_keys {
    EVP_PKEY *keys[RIG_MAX_KEYS];
    size_t count;
    unsigned prime_bits[KEY_MAX_PRIMES];
    const uint64_t *exponents;
    struct family *family;
};

struct rig_aided {
    struct rig_keys keys;
    struct split split;
};

struct rig_pass {
    struct batch_request items[BATCH_MAX_REQUESTS];
    size_t count;
    uint8_t inputs[BATCH_MAX_REQUESTS][KEY_MAX_BYTES];
    uint8_t outputs[BATCH_MAX_REQUESTS][KEY_MAX_BYTES];
    const struct rig_keys *keys[BATCH_MAX_REQUESTS];
};

/* Made once and kept, so that every kernel gets the same. The sizes of the primes end with a 0. */
const struct rig_keys *rig_keys(const unsigned *prime_bits, const uint64_t *exponents,
                                size_t count);

#define PRIME_BITS(...) ((const unsigned[]){__VA_ARGS__, 0})

/* One client-aided key with its split attached. It too is made once and kept. */
const struct rig_aided *rig_aided(void);

/* NULL if the processor lacks the kernel. */
struct batch_engine *rig_engine(const char *kernel, const char *tree);

/* Whatever the timings say, a round that leaves half the lanes idle runs on a narrow form. */
void rig_fix_ways(const struct prepared *family);

void rig_add(struct rig_pass *pass, const struct rig_keys *keys, struct prepared *family,
             unsigned member, unsigned batch, const mpz_t input);
void rig_add_random(struct rig_pass *pass, const struct rig_keys *keys, struct prepared *family,
                    unsigned member, unsigned batch, gmp_randstate_t random);

/* Asserts that the item is ok, and that OpenSSL's public operation turns it back into its input. */
void rig_assert_root(const struct rig_pass *pass, size_t item);

#endif
