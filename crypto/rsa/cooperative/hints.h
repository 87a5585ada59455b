/*
 * Sibling powers. The tree's first step raises each ciphertext to its sibling's exponent, and a
 * cooperating client can send that power along.
 */
#ifndef RSA_COOPERATIVE_HINTS_H
#define RSA_COOPERATIVE_HINTS_H

#include "rsa/batch/batch.h"
#include "rsa/batch/plan.h"

/*
 * The members whose hints a tree over `members` can use, a bit each, or 0. Clients know their
 * sibling only in the tree over the whole family.
 */
uint32_t hints_wanted(const struct family *family, uint64_t members);

/* The exponent that a member's ciphertext should be raised to, or 0 if that is of no use. */
uint64_t hints_sibling_exponent(const struct family *family, unsigned member);

/* The plan of that tree, or an empty one if it can use no hint. False: no memory. */
[[nodiscard]] bool hints_plan(struct plan *plan, const struct batch_engine *engine,
                              const struct family *family);

/*
 * A pass with a tree over the whole family. Each request of a wanted member has its hint right
 * after its input. False: some result failed its check, so run the pass again with batch_run().
 */
[[nodiscard]] bool hints_run(struct batch_worker *worker, const struct plan *plan,
                             struct batch_request *requests, size_t count);

#endif
