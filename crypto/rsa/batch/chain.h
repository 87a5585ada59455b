/*
 * Writes down a computation with public exponents, one multiplication at a time, and turns it into
 * a plan's steps. A value is named by the place of the operation that makes it.
 */
#ifndef RSA_BATCH_CHAIN_H
#define RSA_BATCH_CHAIN_H

#include <gmp.h>

#include "rsa/batch/plan.h"

typedef int value;

enum {
    VALUE_ONE = -1, /* the number 1, which costs nothing to multiply by */
    CHAIN_MAX_TERMS = 3,
};

struct operation {
    enum step_kind kind;
    value a;
    value b;
};

/* To try an alternative, note `length`, write it, and set `length` back. */
struct chain {
    int inputs; /* values 0 .. inputs - 1 */
    int length;
    int capacity;
    struct operation *operations;
    bool out_of_memory;
};

struct term {
    value base;
    mpz_srcptr exponent; /* not negative */
};

void chain_init(struct chain *chain, unsigned inputs);
void chain_clear(struct chain *chain);

value chain_multiply(struct chain *chain, value a, value b);
value chain_root(struct chain *chain, value a);
value chain_invert(struct chain *chain, value a);
value chain_power(struct chain *chain, value base, mpz_srcptr exponent);

/* Simultaneous exponentiation: the product of up to CHAIN_MAX_TERMS powers. */
value chain_power_product(struct chain *chain, const struct term *terms, size_t count);

/*
 * Given x^a as `power` and x^-b as `inverse_power`, with a and b coprime, replaces them by x and
 * 1 / x.
 */
void chain_split_powers(struct chain *chain, value *power, mpz_srcptr a, value *inverse_power,
                        mpz_srcptr b);

/* Keeps what the outputs need, one for each of the plan's leaves, and gives it registers. */
[[nodiscard]] bool chain_compile(const struct chain *chain, const value *outputs,
                                 struct plan *plan);

#endif
