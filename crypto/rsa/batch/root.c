/* The long exponentiation of a round: on the lanes, or by OpenSSL where that is quicker. */
#include <string.h>

#include "rsa/batch/root.h"

static void get_power(struct pass *pass, unsigned lane, const cell *bases,
                      struct openssl_power *power)
{
    const struct lane_assignment *job = &pass->jobs[lane];
    const struct prepared *family = job->batch->prepared;
    const struct prepared_prime *prime = &family->primes[job->prime];
    power->modulus = &prime->for_openssl;
    lanes_get(&pass->lanes, power->number, bases, lane, prime->words);
    lanes_get(&pass->lanes, power->exponent, pass->words, lane, prime->words);
    /*
     * OpenSSL would skip a top word of 0, which is likely where the prime's own has few bits.
     * Adding p - 1 fills it, and leaves the power as it is.
     */
    if (family->key->primes[job->prime].bits % 64 != 0) {
        mpn_add_n(power->exponent, power->exponent, prime->order, (mp_size_t)prime->words);
    }
}

static void raise_by_openssl(struct pass *pass, cell *result, const cell *base)
{
    struct lanes *lanes = &pass->lanes;
    cell *bases = lanes->spare_words[0];
    cell *results = lanes->spare_words[1];
    lanes_store(lanes, bases, base);
    memset(results, 0, lanes->word_cells * sizeof(cell));
    struct openssl_power powers[2];
    for (unsigned first = 0; first < pass->job_count; first += 2) {
        unsigned count = first + 1 < pass->job_count ? 2 : 1;
        for (unsigned i = 0; i < count; i++) {
            get_power(pass, first + i, bases, &powers[i]);
        }
        openssl_raise(powers, count);
        for (unsigned i = 0; i < count; i++) {
            lanes_put(lanes, results, first + i, powers[i].number, powers[i].modulus->words);
        }
    }
    explicit_bzero(powers, sizeof powers);
    lanes_load(lanes, result, results, 1);
}

void raise_to_secret_exponent(struct pass *pass, cell *result, const cell *base)
{
    if (choice_is_openssl(pass->batches[0].prepared->chosen, pass->job_count)) {
        raise_by_openssl(pass, result, base);
    } else {
        lanes_power(&pass->lanes, result, base, pass->words, pass->prime_bits);
    }
}
