/*
 * 1 / E modulo p - 1 is the product of the members' own CRT exponents. Plans are made while
 * requests wait, so this is constant-time. p - 1 is even, which rules Montgomery out.
 */
#include <string.h>

#include "rsa/batch/root_exponent.h"

/* product = product * factor mod order, by Barrett's method. */
static void multiply_modulo_order(const struct prepared_prime *prime, cell *product,
                                  const cell *factor)
{
    mp_size_t words = (mp_size_t)prime->words;
    struct {
        cell full[2 * KERNEL_MAX_WORDS];
        cell scaled[3 * KERNEL_MAX_WORDS + 1];
        cell multiple[2 * KERNEL_MAX_WORDS];
        cell scratch[KERNEL_MULTIPLY_SCRATCH];
    } work;
    mpn_sec_mul(work.full, product, words, factor, words, work.scratch);
    mpn_sec_mul(work.scaled, work.full, 2 * words, prime->order_reciprocal, words + 1,
                work.scratch);
    /* The quotient is right or one too small. */
    mpn_sec_mul(work.multiple, work.scaled + 2 * words, words, prime->order, words, work.scratch);
    mpn_sub_n(work.full, work.full, work.multiple, words + 1);
    cell borrow = mpn_sub_n(product, work.full, prime->order, words);
    mpn_cnd_add_n(borrow ^ work.full[words], product, product, prime->order, words);
    explicit_bzero(&work, sizeof work);
}

static void compute(const struct prepared *prepared, uint64_t members, bool inverse, unsigned index,
                    cell *exponent)
{
    const struct prepared_prime *prime = &prepared->primes[index];
    memset(exponent, 0, prepared->chosen->kernel.words * sizeof(cell));
    exponent[0] = 1;
    for (uint64_t rest = members; rest != 0; rest &= rest - 1) {
        const struct rsa_key *member = rsa_member(prepared->family, __builtin_ctzll(rest));
        multiply_modulo_order(prime, exponent, member->primes[index].crt_exponent);
    }
    if (inverse) {
        mpn_sub_n(exponent, prime->order, exponent, (mp_size_t)prime->words);
    }
}

void root_exponent(struct prepared *prepared, uint64_t members, bool inverse, cell *exponents)
{
    size_t words = prepared->chosen->kernel.words;
    size_t entry_cells = words * prepared->key->prime_count;
    pthread_mutex_lock(&prepared->roots_lock);
    size_t entry = 0;
    while (entry < CACHED_ROOT_EXPONENTS && prepared->root_members[entry] != members) {
        entry++;
    }
    if (entry == CACHED_ROOT_EXPONENTS) {
        entry = prepared->next_root++ % CACHED_ROOT_EXPONENTS;
        prepared->root_members[entry] = members;
        for (unsigned i = 0; i < prepared->key->prime_count; i++) {
            compute(prepared, members, inverse, i,
                    prepared->root_exponents + entry * entry_cells + i * words);
        }
    }
    memcpy(exponents, prepared->root_exponents + entry * entry_cells, entry_cells * sizeof(cell));
    pthread_mutex_unlock(&prepared->roots_lock);
}

void forget_root_exponents(struct prepared *prepared)
{
    pthread_mutex_lock(&prepared->roots_lock);
    memset(prepared->root_members, 0, sizeof prepared->root_members);
    pthread_mutex_unlock(&prepared->roots_lock);
}
