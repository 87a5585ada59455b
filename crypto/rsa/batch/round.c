/* What the stages of a pass have in common. */
#include "rsa/batch/round.h"

/*
 * Kernels are quickest when all even lanes have one modulus, and all odd lanes another. Two primes
 * give that batch by batch, and more give it prime by prime.
 */
static void list_jobs(struct pass *pass, unsigned first_job, unsigned lanes)
{
    bool by_batch = pass->primes == 2;
    unsigned outer_count = by_batch ? pass->batch_count : pass->primes;
    unsigned inner_count = by_batch ? pass->primes : pass->batch_count;
    unsigned job = 0;
    pass->job_count = 0;
    for (unsigned outer = 0; outer < outer_count; outer++) {
        for (unsigned inner = 0; inner < inner_count; inner++) {
            if (job++ >= first_job && pass->job_count < lanes) {
                pass->jobs[pass->job_count++] =
                    by_batch ? (struct lane_assignment){&pass->batches[outer], inner}
                             : (struct lane_assignment){&pass->batches[inner], outer};
            }
        }
    }
}

void start_round(struct pass *pass, unsigned first_job)
{
    unsigned jobs_left = pass->batch_count * pass->primes - first_job;
    const struct kernel *form = choice_form(pass->batches[0].prepared->chosen, jobs_left);
    list_jobs(pass, first_job, form->lanes);
    const cell *moduli[KERNEL_MAX_LANES];
    for (unsigned lane = 0; lane < form->lanes; lane++) {
        if (lane >= pass->job_count) {
            pass->jobs[lane] = pass->jobs[lane < 2 ? 0 : lane - 2];
        }
        moduli[lane] = pass->jobs[lane].batch->prepared->primes[pass->jobs[lane].prime].constants;
    }
    lanes_set_moduli(&pass->lanes, form, moduli, pass->job_count);
}

void put_words(struct pass *pass, unsigned lane, const cell *from, size_t count)
{
    const struct kernel *kernel = pass->lanes.kernel;
    lanes_put(&pass->lanes, pass->words, lane, from, count);
    for (size_t i = count; i < kernel->words; i++) {
        pass->words[i * kernel->lanes + lane] = 0;
    }
}

void raise_to_public_exponent(struct pass *pass, unsigned leaf, cell *result, const cell *base)
{
    unsigned lanes = pass->lanes.kernel->lanes;
    unsigned bits = 1;
    for (unsigned lane = 0; lane < lanes; lane++) {
        const struct rsa_key *key = pass->jobs[lane].batch->leaves[leaf].key;
        bits = key->exponent_bits > bits ? key->exponent_bits : bits;
    }
    for (unsigned lane = 0; lane < lanes; lane++) {
        const struct rsa_key *key = pass->jobs[lane].batch->leaves[leaf].key;
        for (size_t i = 0; i * 64 < bits; i++) {
            pass->words[i * lanes + lane] = i < key->words ? key->exponent[i] : 0;
        }
    }
    lanes_power_var(&pass->lanes, result, base, pass->words, bits);
}

bool pass_invariant_holds(struct pass *pass, const cell *a, const cell *b)
{
    ct_mask equal[KERNEL_MAX_LANES];
    lanes_equal(&pass->lanes, equal, a, b);
    ct_mask holds = ct_from_bit(1);
    for (unsigned lane = 0; lane < pass->job_count; lane++) {
        holds &= equal[lane];
    }
    /* No key and no input has a say in it. */
    ct_declassify(&holds, sizeof holds);
    return holds != 0;
}
