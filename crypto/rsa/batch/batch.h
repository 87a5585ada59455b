/* Takes e-th roots, a pass at a time: CRT in, tree, CRT out, result check. */
#ifndef RSA_BATCH_BATCH_H
#define RSA_BATCH_BATCH_H

#include "rsa/key/rsa_key.h"

/* ---- The engine: a choice of kernel and tree method, and the plans made so far ---- */

struct batch_engine;

/*
 * kernel is "auto" or a kernel_name(). tree is "inversion-free" or "delayed-division". Tests
 * the kernels that it may use. On failure returns NULL and a static message for the user.
 */
[[nodiscard]] struct batch_engine *batch_engine_new(const char *kernel, const char *tree,
                                                    const char **error);
void batch_engine_free(struct batch_engine *engine);

/* If a kernel has failed its test for some size, a message; else NULL. Not beside a family's
 * making. */
const char *batch_engine_fault(const struct batch_engine *engine);

/* ---- A family made ready for an engine. Any number of workers may use it at once ---- */

struct prepared;

/*
 * Any thread may call these. The family and engine must outlive the result. NULL: no memory, or a
 * batch_engine_fault().
 */
[[nodiscard]] struct prepared *prepared_new(struct batch_engine *engine,
                                            const struct family *family);
void prepared_free(struct prepared *prepared);
const struct lane_shape *prepared_shape(const struct prepared *prepared);

struct workload prepared_workload(const struct prepared *prepared);

/* ---- Passes ---- */

struct batch_request {
    struct prepared *prepared;
    unsigned member;      /* an index into the family's members */
    unsigned batch;       /* 0 .. width - 1, with no number left out */
    const uint8_t *input; /* big-endian, as long as the modulus and below it */
    uint8_t *output;      /* as long, and apart from input. Secret: the caller wipes it */
    bool ok;              /* set by the pass. False: output is all zeros */
};

/* One thread's working memory. */
struct batch_worker;

[[nodiscard]] struct batch_worker *batch_worker_new(void);
void batch_worker_free(struct batch_worker *worker);

/*
 * Runs a pass, of one of two kinds.
 *
 * Plain lanes: every batch has one request. The requests may be of any families of one lane class.
 * A tree: the requests are of one family and use at most BATCH_MAX_SIZE of its batchable members,
 * each at most once in a batch. `members` is a set of further ones to give a leaf, so that a plan
 * made before can serve; it may be 0. The cost follows the leaves, however full each batch is.
 *
 * A result that fails its check is computed once more, alone. Returns how many did.
 */
size_t batch_run(struct batch_worker *worker, struct batch_request *requests, size_t count,
                 uint64_t members);

#endif
