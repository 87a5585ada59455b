/*
 * The result check. A result that is right modulo one prime and wrong modulo another gives the key
 * away, so each is raised to e again, modulo every prime.
 *
 * Nothing is carried over from the computation: the moduli are fetched again, and the input and the
 * output are reduced again from the request's bytes. A check against the residues that went in
 * would pass a fault in those very residues.
 */
#include <string.h>

#include "rsa/batch/crt.h"
#include "rsa/batch/result_check.h"
#include "rsa/batch/round.h"

/*
 * A fault that lasts, in a prime's constants or in a length, can make every number reduce to the
 * same, such as 0. Any two would then seem equal. So each lane must first show, on N - 1, that it
 * can tell numbers apart: that is not 1, and its square is.
 */
static void test_lanes(struct pass *pass, ct_mask *is_sound)
{
    struct lanes *lanes = &pass->lanes;
    size_t count = lanes->kernel->lanes;
    memset(pass->words, 0, pass->chunks * lanes->word_cells * sizeof(cell));
    for (unsigned lane = 0; lane < count; lane++) {
        const struct rsa_key *key = pass->jobs[lane].batch->prepared->key;
        lanes_put(lanes, pass->words, lane, key->modulus, key->words);
        pass->words[lane] -= 1; /* N is odd */
    }
    cell *minus_one = pass->spare[0];
    cell *square = pass->spare[1];
    lanes_load(lanes, minus_one, pass->words, pass->chunks);
    lanes_square(lanes, square, minus_one);
    ct_mask all_alike[KERNEL_MAX_LANES];
    lanes_equal(lanes, all_alike, square, minus_one);
    lanes_is_one(lanes, is_sound, square);
    for (size_t lane = 0; lane < count; lane++) {
        is_sound[lane] &= ~all_alike[lane];
    }
}

static void check_round(struct pass *pass)
{
    cell *power = pass->spare[0];
    cell *input = pass->spare[1];
    ct_mask is_sound[KERNEL_MAX_LANES];
    test_lanes(pass, is_sound);
    for (unsigned index = 0; index < pass->plan->size; index++) {
        crt_reduce(pass, index, SIDE_OUTPUT, power);
        raise_to_public_exponent(pass, index, power, power);
        crt_reduce(pass, index, SIDE_INPUT, input);
        ct_mask agrees[KERNEL_MAX_LANES];
        lanes_equal(&pass->lanes, agrees, power, input);
        for (unsigned lane = 0; lane < pass->job_count; lane++) {
            pass->jobs[lane].batch->leaves[index].primes_agreeing +=
                agrees[lane] & is_sound[lane] & 1;
        }
    }
}

void check_powers(struct pass *pass)
{
    for (unsigned job = 0; job < pass->batch_count * pass->primes; job += pass->job_count) {
        start_round(pass, job);
        check_round(pass);
    }
}

ct_mask check_verdict(struct pass *pass, const struct leaf *leaf)
{
    /* Not pass->primes: were that too small, the computation would have left out the same prime. */
    return ct_equal(leaf->primes_agreeing, leaf->key->prime_count) &
           crt_output_in_range(pass, leaf);
}

static void give_verdict(struct pass *pass, const struct leaf *leaf)
{
    ct_mask is_right = check_verdict(pass, leaf);
    /* Only a fault makes it false, or a false number from a client that anyone can tell is false.
     */
    ct_declassify(&is_right, sizeof is_right);
    leaf->request->ok = is_right != 0;
    if (!leaf->request->ok) {
        explicit_bzero(leaf->request->output, leaf->key->bytes);
    }
}

void check_outputs(struct pass *pass)
{
    check_powers(pass);
    for (unsigned batch = 0; batch < pass->batch_count; batch++) {
        for (unsigned index = 0; index < pass->plan->size; index++) {
            const struct leaf *leaf = &pass->batches[batch].leaves[index];
            if (leaf->request != NULL) {
                give_verdict(pass, leaf);
            }
        }
    }
}
