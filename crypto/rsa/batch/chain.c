#include "rsa/batch/chain.h"

#include <limits.h>
#include <stdlib.h>

enum {
    FIRST_CAPACITY = 1024,
    MAX_WINDOW = 4,
    MAX_REGISTERS = UINT8_MAX + 1,
};

void chain_init(struct chain *chain, unsigned inputs)
{
    *chain = (struct chain){.inputs = (int)inputs, .length = (int)inputs};
}

void chain_clear(struct chain *chain)
{
    free(chain->operations);
}

static value append(struct chain *chain, enum step_kind kind, value a, value b)
{
    if (chain->length >= chain->capacity) {
        int capacity = chain->capacity == 0 ? FIRST_CAPACITY : 2 * chain->capacity;
        struct operation *grown = reallocarray(chain->operations, capacity, sizeof *grown);
        if (grown == NULL) {
            chain->out_of_memory = true;
            return a;
        }
        chain->operations = grown;
        chain->capacity = capacity;
    }
    chain->operations[chain->length] = (struct operation){kind, a, b};
    return chain->length++;
}

value chain_multiply(struct chain *chain, value a, value b)
{
    if (a == VALUE_ONE || b == VALUE_ONE) {
        return a == VALUE_ONE ? b : a;
    }
    return append(chain, a == b ? STEP_SQUARE : STEP_MULTIPLY, a, b);
}

value chain_root(struct chain *chain, value a)
{
    return append(chain, STEP_ROOT, a, a);
}

value chain_invert(struct chain *chain, value a)
{
    return append(chain, STEP_INVERT, a, a);
}

/* ---- Powers ---- */

/* base^1, base^3, base^5 and so on, each made when it is first needed. */
struct odd_powers {
    value powers[1 << (MAX_WINDOW - 1)];
    unsigned count;
    value square;
};

static value odd_power(struct chain *chain, struct odd_powers *table, unsigned exponent)
{
    while (table->count <= exponent / 2) {
        if (table->count == 1) {
            table->square = chain_multiply(chain, table->powers[0], table->powers[0]);
        }
        table->powers[table->count] =
            chain_multiply(chain, table->powers[table->count - 1], table->square);
        table->count++;
    }
    return table->powers[exponent / 2];
}

static value sliding_window(struct chain *chain, value base, mpz_srcptr exponent, int window)
{
    struct odd_powers table = {.powers = {base}, .count = 1};
    value result = VALUE_ONE;
    int top = (int)mpz_sizeinbase(exponent, 2) - 1;
    while (top >= 0) {
        /* A digit is a lone zero, or starts and ends with a one. */
        int bottom = top;
        if (mpz_tstbit(exponent, top)) {
            bottom = (int)mpz_scan1(exponent, top >= window ? top - window + 1 : 0);
        }
        unsigned digit = 0;
        for (; top >= bottom; top--) {
            digit = 2 * digit + mpz_tstbit(exponent, top);
            result = chain_multiply(chain, result, result);
        }
        if (digit != 0) {
            result = chain_multiply(chain, result, odd_power(chain, &table, digit));
        }
    }
    return result;
}

value chain_power(struct chain *chain, value base, mpz_srcptr exponent)
{
    int best_window = 1;
    int best_length = INT_MAX;
    int start = chain->length;
    /* With fewer ones than that, a table cannot pay. */
    for (int window = 1; window <= MAX_WINDOW && mpz_popcount(exponent) >= 4; window++) {
        sliding_window(chain, base, exponent, window);
        if (chain->length < best_length) {
            best_length = chain->length;
            best_window = window;
        }
        chain->length = start;
    }
    return sliding_window(chain, base, exponent, best_window);
}

/*
 * Euclid's algorithm on the exponents: x^a y^b = x^(a mod b) (x^(a / b) y)^b. For two bases that
 * takes about 1.6 multiplications a bit, where sharing the squarings of two ladders takes 1.75.
 */
value chain_power_product(struct chain *chain, const struct term *terms, size_t count)
{
    value bases[CHAIN_MAX_TERMS] = {0};
    mpz_t exponents[CHAIN_MAX_TERMS];
    mpz_t quotient;
    mpz_init(quotient);
    for (size_t i = 0; i < CHAIN_MAX_TERMS; i++) {
        mpz_init(exponents[i]);
        if (i < count && terms[i].base != VALUE_ONE) {
            bases[i] = terms[i].base;
            mpz_set(exponents[i], terms[i].exponent);
        }
    }
    size_t largest = 0;
    size_t second = 1;
    for (;;) {
        for (size_t i = 0; i < CHAIN_MAX_TERMS; i++) {
            if (mpz_cmp(exponents[i], exponents[largest]) > 0) {
                second = largest;
                largest = i;
            } else if (i != largest && mpz_cmp(exponents[i], exponents[second]) > 0) {
                second = i;
            }
        }
        if (mpz_sgn(exponents[second]) == 0) {
            break;
        }
        mpz_tdiv_qr(quotient, exponents[largest], exponents[largest], exponents[second]);
        bases[second] =
            chain_multiply(chain, bases[second], chain_power(chain, bases[largest], quotient));
    }
    value result = chain_power(chain, bases[largest], exponents[largest]);
    for (size_t i = 0; i < CHAIN_MAX_TERMS; i++) {
        mpz_clear(exponents[i]);
    }
    mpz_clear(quotient);
    return result;
}

/*
 * Euclid again. The exponents have opposite signs, so a multiplication subtracts one from the
 * other. Never going down to 0 makes them both end at 1.
 */
void chain_split_powers(struct chain *chain, value *power, mpz_srcptr a, value *inverse_power,
                        mpz_srcptr b)
{
    value *values[2] = {power, inverse_power};
    mpz_t exponents[2];
    mpz_t quotient;
    mpz_init_set(exponents[0], a);
    mpz_init_set(exponents[1], b);
    mpz_init(quotient);
    while (mpz_cmp(exponents[0], exponents[1]) != 0) {
        int larger = mpz_cmp(exponents[1], exponents[0]) > 0;
        int smaller = 1 - larger;
        mpz_sub_ui(quotient, exponents[larger], 1);
        mpz_tdiv_q(quotient, quotient, exponents[smaller]);
        mpz_submul(exponents[larger], quotient, exponents[smaller]);
        *values[larger] =
            chain_multiply(chain, *values[larger], chain_power(chain, *values[smaller], quotient));
    }
    mpz_clears(exponents[0], exponents[1], quotient, NULL);
}

/* ---- From values to registers ---- */

struct lifetime {
    int last_use; /* 0 if the value is never needed */
    uint8_t home;
};

static void find_last_uses(const struct chain *chain, const value *outputs, unsigned output_count,
                           struct lifetime *lives)
{
    for (unsigned i = 0; i < output_count; i++) {
        lives[outputs[i]].last_use = chain->length;
    }
    for (int at = chain->length - 1; at >= chain->inputs; at--) {
        const value operands[] = {chain->operations[at].a, chain->operations[at].b};
        for (int i = 0; i < 2 && lives[at].last_use != 0; i++) {
            if (lives[operands[i]].last_use == 0) {
                lives[operands[i]].last_use = at;
            }
        }
    }
}

static bool assign_registers(const struct chain *chain, struct lifetime *lives, struct plan *plan)
{
    int busy_until[MAX_REGISTERS] = {0};
    for (int i = 0; i < chain->inputs; i++) {
        lives[i].home = (uint8_t)i;
        busy_until[i] = lives[i].last_use;
    }
    plan->registers = chain->inputs;
    for (int at = chain->inputs; at < chain->length; at++) {
        if (lives[at].last_use == 0) {
            continue;
        }
        unsigned home = 0;
        while (home < MAX_REGISTERS && busy_until[home] > at) {
            home++;
        }
        if (home == MAX_REGISTERS) {
            return false;
        }
        busy_until[home] = lives[at].last_use;
        lives[at].home = (uint8_t)home;
        plan->registers = home < plan->registers ? plan->registers : home + 1;
        const struct operation *operation = &chain->operations[at];
        plan->steps[plan->step_count++] = (struct step){
            .kind = operation->kind,
            .result = lives[at].home,
            .a = lives[operation->a].home,
            .b = lives[operation->b].home,
        };
    }
    return true;
}

bool chain_compile(const struct chain *chain, const value *outputs, struct plan *plan)
{
    struct lifetime *lives = calloc(chain->length, sizeof *lives);
    plan->steps = calloc(chain->length, sizeof *plan->steps);
    plan->step_count = 0;
    bool ok = !chain->out_of_memory && lives != NULL && plan->steps != NULL;
    if (ok) {
        find_last_uses(chain, outputs, plan->size, lives);
        ok = assign_registers(chain, lives, plan);
    }
    for (unsigned i = 0; ok && i < plan->size; i++) {
        plan->outputs[i] = lives[outputs[i]].home;
    }
    free(lives);
    return ok;
}
