/*
 * Into the lanes and out again, by the Chinese remainder theorem. The way out is
 *
 *     m = sum of (m_p / (N / p) mod p) (N / p)  mod N
 *
 * whose small products run on lanes, and which divides by nothing.
 */
#include <endian.h>
#include <string.h>

#include "rsa/batch/crt.h"
#include "rsa/batch/round.h"

/* Writes `count` words, `stride` cells apart. */
static void words_from_bytes(cell *words, size_t stride, size_t count, const uint8_t *bytes,
                             size_t length)
{
    size_t i = 0;
    for (; length >= sizeof(cell); length -= sizeof(cell)) {
        cell word;
        memcpy(&word, bytes + length - sizeof word, sizeof word);
        words[i++ * stride] = be64toh(word);
    }
    cell top = 0;
    for (size_t at = 0; at < length; at++) {
        top = top << 8 | bytes[at];
    }
    for (; i < count; i++) {
        words[i * stride] = top;
        top = 0;
    }
}

static void bytes_from_words(uint8_t *bytes, size_t length, const cell *words)
{
    for (; length >= sizeof(cell); length -= sizeof(cell)) {
        cell word = htobe64(*words++);
        memcpy(bytes + length - sizeof word, &word, sizeof word);
    }
    for (size_t at = 0; at < length; at++) {
        bytes[length - 1 - at] = (uint8_t)(*words >> 8 * at);
    }
}

void crt_reduce(struct pass *pass, unsigned leaf, unsigned side, cell *vector)
{
    static const uint8_t one[] = {1};
    const struct kernel *kernel = pass->lanes.kernel;
    size_t count = pass->chunks * kernel->words;
    for (unsigned lane = 0; lane < kernel->lanes; lane++) {
        const struct leaf *source = &pass->jobs[lane].batch->leaves[leaf];
        if (source->request == NULL) {
            words_from_bytes(pass->words + lane, kernel->lanes, count, one, sizeof one);
        } else {
            size_t length = source->key->bytes;
            const uint8_t *bytes = side == SIDE_OUTPUT
                                       ? source->request->output
                                       : source->request->input + (side - SIDE_INPUT) * length;
            words_from_bytes(pass->words + lane, kernel->lanes, count, bytes, length);
        }
    }
    lanes_load(&pass->lanes, vector, pass->words, pass->chunks);
}

static ct_mask *zero_masks(const struct pass *pass, unsigned leaf)
{
    return pass->was_zero + (size_t)leaf * KERNEL_MAX_LANES;
}

/* A multiple of the prime would make the whole tree 0, and no factor blinds it. It becomes 1. */
void crt_reduce_to_unit(struct pass *pass, unsigned leaf, unsigned side, cell *vector,
                        ct_mask *was_zero)
{
    crt_reduce(pass, leaf, side, vector);
    lanes_is_zero(&pass->lanes, was_zero, vector);
    lanes_copy_where(&pass->lanes, vector, pass->lanes.one, was_zero);
}

void crt_in(struct pass *pass)
{
    for (unsigned leaf = 0; leaf < pass->plan->size; leaf++) {
        crt_reduce_to_unit(pass, leaf, SIDE_INPUT, pass_register(pass, leaf),
                           zero_masks(pass, leaf));
    }
}

/* sum = sum + share * (N / p) mod N, where the share is in pass->plain[0]. */
static void add_share(struct pass *pass, const struct leaf *leaf,
                      const struct prepared_prime *prime)
{
    const cell *share = pass->plain[0];
    cell *product = pass->plain[1];
    cell scratch[KERNEL_MULTIPLY_SCRATCH];
    mp_size_t share_words = (mp_size_t)prime->words;
    mp_size_t cofactor_words = (mp_size_t)prime->cofactor_words;
    if (cofactor_words >= share_words) {
        mpn_sec_mul(product, prime->cofactor, cofactor_words, share, share_words, scratch);
    } else {
        mpn_sec_mul(product, share, share_words, prime->cofactor, cofactor_words, scratch);
    }
    mp_size_t words = (mp_size_t)leaf->key->words;
    cell carry = mpn_add_n(leaf->sum, leaf->sum, product, words);
    cell borrow = mpn_sub_n(leaf->sum, leaf->sum, leaf->key->modulus, words);
    mpn_cnd_add_n(borrow ^ carry, leaf->sum, leaf->sum, leaf->key->modulus, words);
}

void crt_out(struct pass *pass)
{
    struct lanes *lanes = &pass->lanes;
    for (unsigned lane = 0; lane < lanes->kernel->lanes; lane++) {
        const struct lane_assignment *job = &pass->jobs[lane];
        const struct prepared_prime *prime = &job->batch->prepared->primes[job->prime];
        put_words(pass, lane, prime->cofactor_inverse, prime->words);
    }
    /* Multiplying by a raw number also leaves Montgomery form. */
    cell *factor = pass->spare[0];
    cell *shares = pass->spare[1];
    lanes_load_raw(lanes, factor, pass->words);

    for (unsigned index = 0; index < pass->plan->size; index++) {
        lanes_multiply(lanes, shares, pass_register(pass, pass->plan->outputs[index]), factor);
        lanes_store_raw(lanes, pass->words, shares);
        for (unsigned lane = 0; lane < pass->job_count; lane++) {
            const struct lane_assignment *job = &pass->jobs[lane];
            const struct leaf *leaf = &job->batch->leaves[index];
            const struct prepared_prime *prime = &job->batch->prepared->primes[job->prime];
            if (leaf->request == NULL) {
                continue;
            }
            /* The root of 0 is 0. */
            ct_mask keep = ~zero_masks(pass, index)[lane];
            for (size_t i = 0; i < prime->words; i++) {
                pass->plain[0][i] = pass->words[i * lanes->kernel->lanes + lane] & keep;
            }
            add_share(pass, leaf, prime);
        }
    }
}

void crt_write_outputs(struct pass *pass)
{
    for (unsigned batch = 0; batch < pass->batch_count; batch++) {
        for (unsigned index = 0; index < pass->plan->size; index++) {
            const struct leaf *leaf = &pass->batches[batch].leaves[index];
            if (leaf->request != NULL) {
                bytes_from_words(leaf->request->output, leaf->key->bytes, leaf->sum);
            }
        }
    }
}

ct_mask crt_output_in_range(struct pass *pass, const struct leaf *leaf)
{
    const struct rsa_key *key = leaf->key;
    cell *output = pass->plain[0];
    words_from_bytes(output, 1, key->words, leaf->request->output, key->bytes);
    return ct_from_bit(mpn_sub_n(output, output, key->modulus, (mp_size_t)key->words));
}
