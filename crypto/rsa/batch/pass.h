/*
 * Runs a pass. Each round goes through the first four stages, and the check follows the last round:
 *
 *   crt_in()         crt.h           reduces the inputs modulo each prime
 *   blind()          blinding.h      multiplies leaf 0 by a random factor
 *   the plan         pass.c          walks the tree, with one full exponentiation (root.h)
 *   crt_out()        crt.h           recombines the residues
 *   check_outputs()  result_check.h  raises each output to e, and compares it with the input
 *
 * result_check.c calls crt.c, blinding.c calls root.c, and any stage may call round.c. No stage
 * calls pass.c.
 */
#ifndef RSA_BATCH_PASS_H
#define RSA_BATCH_PASS_H

#include "rsa/batch/pass_state.h"

/* Fills the plan's output registers from its inputs, for a round. False: no randomness, or a fault.
 */
typedef bool root_taker(struct pass *pass);

/* The usual one: blinds, follows the plan, and unblinds. */
[[nodiscard]] bool pass_take_roots(struct pass *pass);

/* What a pass does. */
struct pass_recipe {
    uint64_t members;        /* 0: plain lanes */
    const struct plan *plan; /* for those members. NULL: the engine's */
    root_taker *take_roots;
    void (*check)(struct pass *pass);
};

/* batch_run(), with no second try. Returns how many requests are not ok. */
size_t pass_run_once(struct batch_worker *worker, struct batch_request *requests, size_t count,
                     const struct pass_recipe *recipe);

#endif
