/*
 * Blinding. Leaf 0 is multiplied by r^e, so the root's input arrives multiplied by r^E, and that
 * leaf's result alone by r. A pair (r^e, 1 / r) thus belongs to a member, whatever the plan.
 *
 * A family keeps a pair for each member, each prime, and each time that the member may occur in a
 * pass. A pair is the count of its remaining uses, then its two numbers, in Montgomery form. Both
 * are squared before each use. A pair with no uses left is drawn anew.
 *
 * A damaged pair spoils results, and the result check then has it drawn anew. Where the check's
 * verdict must stay secret, a pair is guarded: it has a third number, the product of the two,
 * which is squared with them and must still be their product.
 */
#include <openssl/rand.h>

#include "rsa/batch/blinding.h"
#include "rsa/batch/root.h"
#include "rsa/batch/round.h"

/* Drawing a pair costs an exponentiation. */
enum {
    USES = 4096
};

/* One for all families, as a round may have several. It is held for two squarings. */
static pthread_mutex_t pairs_lock = PTHREAD_MUTEX_INITIALIZER;

static size_t pair_numbers(const struct prepared *family)
{
    return family->guards_blinding ? 3 : 2;
}

static cell *pair_of(const struct pass_batch *batch, unsigned prime)
{
    const struct prepared *family = batch->prepared;
    size_t slot = (size_t)batch->first_member * family->shape.width + batch->repeat;
    return family->blinding_pairs +
           (slot * family->key->prime_count + prime) * blinding_pair_cells(family);
}

static cell *pair_in_lane(const struct pass *pass, unsigned lane)
{
    return pair_of(pass->jobs[lane].batch, pass->jobs[lane].prime);
}

static void store_pairs(struct pass *pass, cell *const *vectors)
{
    size_t words = pass->lanes.kernel->words;
    for (size_t index = 0; index < pair_numbers(pass->batches[0].prepared); index++) {
        lanes_store_raw(&pass->lanes, pass->words, vectors[index]);
        for (unsigned lane = 0; lane < pass->job_count; lane++) {
            lanes_get(&pass->lanes, pair_in_lane(pass, lane) + 1 + index * words, pass->words, lane,
                      words);
        }
    }
}

/* False if any of the round's pairs is used up. */
static bool advance_pairs(struct pass *pass, cell *const *vectors)
{
    for (unsigned lane = 0; lane < pass->job_count; lane++) {
        cell *uses = pair_in_lane(pass, lane);
        if (*uses == 0) {
            return false;
        }
        --*uses;
    }
    size_t words = pass->lanes.kernel->words;
    for (size_t index = 0; index < pair_numbers(pass->batches[0].prepared); index++) {
        for (unsigned lane = 0; lane < pass->lanes.kernel->lanes; lane++) {
            put_words(pass, lane, pair_in_lane(pass, lane) + 1 + index * words, words);
        }
        lanes_load_raw(&pass->lanes, vectors[index], pass->words);
        lanes_square(&pass->lanes, vectors[index], vectors[index]);
    }
    store_pairs(pass, vectors);
    return true;
}

static bool draw_pairs(struct pass *pass, cell *const *vectors)
{
    struct lanes *lanes = &pass->lanes;
    size_t random_bytes = pass->chunks * lanes->word_cells * sizeof(cell);
    if (RAND_priv_bytes((uint8_t *)pass->words, (int)random_bytes) != 1) {
        return false;
    }
    ct_classify(pass->words, random_bytes);
    lanes_load(lanes, vectors[1], pass->words, pass->chunks);
    raise_to_public_exponent(pass, 0, vectors[0], vectors[1]);

    for (unsigned lane = 0; lane < lanes->kernel->lanes; lane++) {
        const struct lane_assignment *job = &pass->jobs[lane];
        const struct prepared_prime *prime = &job->batch->prepared->primes[job->prime];
        put_words(pass, lane, prime->unblinding, prime->words);
    }
    raise_to_secret_exponent(pass, vectors[1], vectors[1]);
    lanes_multiply(lanes, vectors[2], vectors[0], vectors[1]);

    pthread_mutex_lock(&pairs_lock);
    store_pairs(pass, vectors);
    for (unsigned lane = 0; lane < pass->job_count; lane++) {
        *pair_in_lane(pass, lane) = USES;
    }
    pthread_mutex_unlock(&pairs_lock);
    return true;
}

bool blind(struct pass *pass)
{
    cell *const vectors[] = {pass->spare[0], pass->unblind, pass->spare[1]};
    pthread_mutex_lock(&pairs_lock);
    bool advanced = advance_pairs(pass, vectors);
    pthread_mutex_unlock(&pairs_lock);
    pass->blinding_is_new = !advanced;
    if (!advanced && !draw_pairs(pass, vectors)) {
        return false;
    }
    if (pass->batches[0].prepared->guards_blinding) {
        lanes_multiply(&pass->lanes, pass->lanes.table, vectors[0], vectors[1]);
        if (!pass_invariant_holds(pass, pass->lanes.table, vectors[2])) {
            return false;
        }
    }
    lanes_multiply(&pass->lanes, pass_register(pass, 0), pass_register(pass, 0), vectors[0]);
    return true;
}

void forget_blinding(const struct pass_batch *batch)
{
    pthread_mutex_lock(&pairs_lock);
    for (unsigned prime = 0; prime < batch->prepared->key->prime_count; prime++) {
        *pair_of(batch, prime) = 0;
    }
    pthread_mutex_unlock(&pairs_lock);
}
