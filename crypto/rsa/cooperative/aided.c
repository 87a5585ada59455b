#include "rsa/cooperative/aided.h"

#include <string.h>

#include "common/secret.h"
#include "rsa/batch/blinding.h"
#include "rsa/batch/crt.h"
#include "rsa/batch/pass.h"
#include "rsa/batch/result_check.h"
#include "rsa/batch/round.h"
#include "rsa/cooperative/split.h"
#include "rsa/padding/digest.h"

enum {
    SUBSETS = 1 << AIDED_POWERS,
    OWN_LANE_CLASS = 1 << 23,
    STAND_IN_HASH_BYTES = 32,
};

static_assert(SUBSETS <= 16, "the table of struct lanes holds at least 16 vectors");
static_assert(AIDED_FACTOR_BITS == 64, "a factor is one word");

static const uint64_t *factors_of(const struct rsa_key *key, size_t prime)
{
    return split_factors(&key->base) + prime * AIDED_POWERS;
}

/*
 * Blinding multiplies every z_i by r^e, and so the result by r to the power of e times the sum of
 * the factors. This runs when the key is loaded.
 */
static void set_unblinding_var(struct prepared *prepared, unsigned index)
{
    const struct rsa_key *key = prepared->key;
    struct prepared_prime *prime = &prepared->primes[index];
    mpz_t exponent;
    mpz_t order;
    mpz_t number;
    mpz_roinit_n(exponent, key->exponent, (mp_size_t)key->words);
    mpz_roinit_n(order, prime->order, (mp_size_t)prime->words);
    mpz_init(number);
    for (size_t i = 0; i < AIDED_POWERS; i++) {
        mpz_submul_ui(number, exponent, factors_of(key, index)[i]);
    }
    mpz_mod(number, number, order);
    words_from_mpz_var(prime->unblinding, prime->words, number);
    mpz_clear(number);
}

__attribute__((noinline)) static void prepare_var(struct prepared *prepared)
{
    prepared->guards_blinding = true;
    prepared->shape.lane_class |= OWN_LANE_CLASS;
    for (unsigned i = 0; i < prepared->key->prime_count; i++) {
        set_unblinding_var(prepared, i);
    }
}

struct prepared *aided_prepare(struct batch_engine *engine, const struct family *family)
{
    struct prepared *prepared = prepared_new(engine, family);
    if (prepared != NULL) {
        prepare_var(prepared);
        secret_wipe_stack();
    }
    return prepared;
}

struct workload aided_workload(const struct prepared *prepared)
{
    const uint64_t squarings = 230;
    struct workload workload = prepared_workload(prepared);
    workload.round_estimate[1] =
        squarings * choice_square_time(prepared->chosen, prepared->shape.lanes);
    return workload;
}

/* Entry s of the table is the product of the blinded z_i whose bit i is set in s. */
static void fill_table(struct pass *pass, const cell *blinding, bool powers_are_ones)
{
    struct lanes *lanes = &pass->lanes;
    size_t size = lanes->vector_cells;
    lanes_copy(lanes, lanes->table, lanes->one);
    for (unsigned i = 0; i < AIDED_POWERS; i++) {
        size_t alone = (size_t)1 << i;
        cell *power = lanes->table + alone * size;
        if (powers_are_ones) {
            lanes_copy(lanes, power, lanes->one);
        } else {
            ct_mask was_zero[KERNEL_MAX_LANES];
            crt_reduce_to_unit(pass, 0, SIDE_INPUT + 1 + i, power, was_zero);
        }
        lanes_multiply(lanes, power, power, blinding);
        for (size_t others = 1; others < alone; others++) {
            lanes_multiply(lanes, power + others * size, power, lanes->table + others * size);
        }
    }
}

/* In each lane, the entry that one bit of its factors selects. */
static void look_up(struct pass *pass, cell *result, unsigned bit)
{
    struct lanes *lanes = &pass->lanes;
    cell *subsets = lanes->spare_words[0];
    for (unsigned lane = 0; lane < lanes->kernel->lanes; lane++) {
        const struct lane_assignment *job = &pass->jobs[lane];
        const uint64_t *factors = factors_of(job->batch->prepared->key, job->prime);
        subsets[lane] = 0;
        for (unsigned i = 0; i < AIDED_POWERS; i++) {
            subsets[lane] |= (factors[i] >> bit & 1) << i;
        }
    }
    lanes->kernel->lookup(lanes->kernel, result, lanes->table, SUBSETS, subsets);
}

static void multiply_powers(struct pass *pass, cell *result)
{
    struct lanes *lanes = &pass->lanes;
    look_up(pass, result, AIDED_FACTOR_BITS - 1);
    for (unsigned bit = AIDED_FACTOR_BITS - 1; bit-- > 0;) {
        lanes_square(lanes, result, result);
        look_up(pass, lanes->spare, bit);
        lanes_multiply(lanes, result, result, lanes->spare);
    }
    lanes_multiply(lanes, result, result, pass->unblind);
}

/* A pair that was drawn wrong would pass its guard. The root of 1 shows it. */
static bool blinding_cancels(struct pass *pass, const cell *blinding)
{
    fill_table(pass, blinding, true);
    multiply_powers(pass, pass->spare[0]);
    return pass_invariant_holds(pass, pass->spare[0], pass->lanes.one);
}

static bool take_roots(struct pass *pass)
{
    cell *result = pass_register(pass, 0);
    /* The ciphertext is needed only for the check. Blinding 1 gives the bare factor. */
    lanes_copy(&pass->lanes, result, pass->lanes.one);
    if (!blind(pass) || (pass->blinding_is_new && !blinding_cancels(pass, result))) {
        return false;
    }
    fill_table(pass, result, false);
    multiply_powers(pass, result);
    return true;
}

/* A client can make the check fail, and the verdict depends on f and g: so no branch, no retry. */
static void check_under_masks(struct pass *pass)
{
    check_powers(pass);
    for (unsigned batch = 0; batch < pass->batch_count; batch++) {
        const struct leaf *leaf = &pass->batches[batch].leaves[0];
        uint8_t keep = (uint8_t)check_verdict(pass, leaf);
        uint8_t *output = leaf->request->output;
        for (size_t i = 0, size = leaf->key->bytes; i < size; i++) {
            output[i] &= keep;
        }
        leaf->request->ok = true;
    }
}

size_t aided_run(struct batch_worker *worker, struct batch_request *requests, size_t count)
{
    const struct pass_recipe recipe = {.take_roots = take_roots, .check = check_under_masks};
    size_t failed = pass_run_once(worker, requests, count, &recipe);
    if (failed > 0) {
        pass_run_once(worker, requests, count, &recipe);
    }
    return failed;
}

void aided_disguise_failure(const struct rsa_key *key, uint8_t *input, const uint8_t *output)
{
    size_t size = key->bytes;
    uint8_t any = 0;
    for (size_t i = 0; i < size; i++) {
        any |= output[i];
    }
    ct_mask failed = ct_is_zero(any);

    /* It is above the modulus, so no caller can send it as a ciphertext. */
    uint8_t stand_in[KEY_MAX_BYTES];
    memset(stand_in, 0xff, size);
    /* SHA-256 allocates nothing, so it cannot fail. */
    (void)hash_bytes(HASH(SHA256), input, (1 + AIDED_POWERS) * size,
                     stand_in + size - STAND_IN_HASH_BYTES);
    for (size_t i = 0; i < size; i++) {
        input[i] = (uint8_t)ct_select(failed, stand_in[i], input[i]);
    }
}
