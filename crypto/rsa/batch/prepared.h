/* A family as passes need it. All of it lies in one block of secret memory. */
#ifndef RSA_BATCH_PREPARED_H
#define RSA_BATCH_PREPARED_H

#include <pthread.h>

#include "kernel/scalar/openssl.h"
#include "rsa/batch/engine.h"

enum {
    CACHED_ROOT_EXPONENTS = 32
};

/* The lengths are public, and the numbers secret. */
struct prepared_prime {
    size_t words;
    size_t cofactor_words;
    cell *constants;        /* from lanes_prepare_var() */
    cell *cofactor;         /* N / p */
    cell *cofactor_inverse; /* modulo p */
    cell *order;            /* p - 1 */
    cell *order_reciprocal; /* 2^(128 words) / order, words + 1 long */
    cell *unblinding;       /* r to this power cancels a factor r^e of the input: p - 2 */
    struct openssl_modulus for_openssl; /* if the chosen kernel may use that */
};

struct prepared {
    struct batch_engine *engine;
    const struct family *family;
    const struct rsa_key *key; /* a member, for what they all have in common */
    struct chosen_kernel *chosen;
    struct lane_shape shape;
    unsigned prime_bits; /* of the largest */
    struct prepared_prime primes[KEY_MAX_PRIMES];

    /* Passes change these, as blinding.c describes. */
    cell *blinding_pairs;
    bool guards_blinding;

    /* A cache, under its lock. An exponent has kernel.words words for every prime. */
    pthread_mutex_t roots_lock;
    uint64_t root_members[CACHED_ROOT_EXPONENTS];
    cell *root_exponents;
    unsigned next_root;
};

/* The size of one pair in blinding_pairs: a use count and three numbers. */
static inline size_t blinding_pair_cells(const struct prepared *family)
{
    return 1 + 3 * (size_t)family->chosen->kernel.words;
}

/* How many cells blinding_pairs takes. They start as zeros. */
size_t blinding_cells(const struct prepared *family);

#endif
