/*
 * The state of a running pass, which all of its stages share. pass.h lists the stages.
 *
 * Each prime of each batch is a job for one lane. A round takes as many jobs as there are lanes in
 * the form of the kernel that it runs on; lanes left over repeat a job, and their results are
 * dropped.
 */
#ifndef RSA_BATCH_PASS_STATE_H
#define RSA_BATCH_PASS_STATE_H

#include "kernel/lanes.h"
#include "rsa/batch/prepared.h"

struct leaf {
    const struct rsa_key *key;
    struct batch_request *request; /* NULL: the leaf carries 1 */
    cell *sum;                     /* the result so far, modulo N */
    uint64_t primes_agreeing;
};

struct pass_batch {
    struct prepared *prepared;
    unsigned first_member; /* that of leaf 0, which is the one blinded */
    unsigned repeat;       /* how many earlier batches have the same one */
    struct leaf leaves[BATCH_MAX_SIZE];
};

struct lane_assignment {
    struct pass_batch *batch;
    unsigned prime;
};

struct pass {
    const struct plan *plan;
    uint64_t members; /* 0: plain lanes */
    unsigned batch_count;
    unsigned primes;
    unsigned prime_bits; /* the most among the batches, and likewise: */
    size_t key_words;
    size_t chunks; /* of kernel.words, to hold key_words */
    struct pass_batch batches[BATCH_MAX_WIDTH];

    /* The round */
    struct lane_assignment jobs[KERNEL_MAX_LANES];
    unsigned job_count;
    bool blinding_is_new;

    /* All that follows points into the worker's secret memory. */
    struct lanes lanes;
    cell *registers;
    cell *root_exponents; /* of a tree */
    cell *unblind;        /* a vector */
    cell *spare[2];       /* vectors */
    cell *words;          /* interleaved, `chunks` chunks */
    cell *plain[2];       /* key_words + 1 words, not interleaved */
    ct_mask *was_zero;    /* for each leaf, a mask for every lane */
};

static inline cell *pass_register(const struct pass *pass, unsigned number)
{
    return pass->registers + number * pass->lanes.vector_cells;
}

#endif
