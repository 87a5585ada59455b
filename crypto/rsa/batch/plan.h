/*
 * A plan is a batch tree as a straight list of steps. It is made from public exponents alone, and
 * runs on any kernel, in every lane at once.
 */
#ifndef RSA_BATCH_PLAN_H
#define RSA_BATCH_PLAN_H

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include "workload.h"

enum tree_method {
    TREE_INVERSION_FREE,
    TREE_DELAYED_DIVISION,
};

enum step_kind {
    STEP_MULTIPLY, /* a b */
    STEP_SQUARE,   /* a a */
    STEP_ROOT,     /* a^(1/E) or a^(-1/E), E being the product of the exponents. Once in a plan */
    STEP_INVERT,   /* 1 / a */
};

/* The operands and the result are numbers of registers. */
struct step {
    uint8_t kind;
    uint8_t result;
    uint8_t a;
    uint8_t b;
};

struct plan {
    unsigned size;
    bool root_is_inverse;
    unsigned registers;
    /* Leaf i starts in register i, and its root ends in register outputs[i]. */
    uint8_t outputs[BATCH_MAX_SIZE];
    size_t step_count;
    struct step *steps;
};

static inline void plan_clear(struct plan *plan)
{
    free(plan->steps);
    *plan = (struct plan){0};
}

#endif
