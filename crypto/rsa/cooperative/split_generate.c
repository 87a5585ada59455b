/*
 * All but the last d_i are random, and the last is solved for, modulo p - 1 and q - 1. Those have
 * just the factor 2 in common, and with every f and g odd the two solutions agree modulo 2.
 */
#include <openssl/bn.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include "rsa/cooperative/split.h"
#include "rsa/key/generate.h"
#include "rsa/key/parts.h"

enum {
    LAST = AIDED_POWERS - 1,
    SHARE_SLACK_BITS = 4, /* the most by which a d_i may be shorter than the modulus */
};

/* All secret, and from one BN_CTX. */
struct workspace {
    BN_CTX *scratch;
    BIGNUM *orders[2]; /* p - 1 and q - 1 */
    BIGNUM *lambda;    /* their least common multiple */
    BIGNUM *solutions[2];
    BIGNUM *spare;
};

static BIGNUM *secret_number(BN_CTX *scratch)
{
    BIGNUM *number = BN_CTX_get(scratch);
    if (number != NULL) {
        BN_set_flags(number, BN_FLG_CONSTTIME);
    }
    return number;
}

static bool workspace_init(struct workspace *work, BN_CTX *scratch)
{
    work->scratch = scratch;
    for (size_t i = 0; i < 2; i++) {
        work->orders[i] = secret_number(scratch);
        work->solutions[i] = secret_number(scratch);
    }
    work->lambda = secret_number(scratch);
    work->spare = secret_number(scratch);
    return work->spare != NULL;
}

/* Each step returns one of these. */
enum outcome {
    FAILED,
    DRAW_AGAIN,
    DONE,
};

static enum outcome take_orders(struct workspace *work, const struct rsa_parts *parts)
{
    int smaller = BN_cmp(parts->primes[0], parts->primes[1]) < 0 ? 0 : 1;
    if (!BN_sub(work->orders[0], parts->primes[smaller], BN_value_one()) ||
        !BN_sub(work->orders[1], parts->primes[1 - smaller], BN_value_one()) ||
        !BN_gcd(work->spare, work->orders[0], work->orders[1], work->scratch) ||
        !BN_mul(work->lambda, work->orders[0], work->orders[1], work->scratch) ||
        !BN_rshift1(work->lambda, work->lambda)) {
        return FAILED;
    }
    return BN_is_word(work->spare, 2) ? DONE : DRAW_AGAIN;
}

static bool draw_numbers(struct workspace *work, struct split *split)
{
    bool ok = RAND_priv_bytes((uint8_t *)split->factors, sizeof split->factors) == 1;
    for (size_t i = 0; i < AIDED_POWERS; i++) {
        split->factors[0][i] |= 1;
        split->factors[1][i] |= 1;
    }
    for (size_t i = 0; ok && i < LAST; i++) {
        ok = BN_rand_range(split->shares[i], work->lambda);
    }
    return ok;
}

/* The last d_i, modulo one of the orders. */
static enum outcome solve(struct workspace *work, const struct split *split, const BIGNUM *d,
                          size_t prime)
{
    const BIGNUM *order = work->orders[prime];
    BIGNUM *solution = work->solutions[prime];
    BIGNUM *number = work->spare;
    bool ok = BN_copy(solution, d) != NULL;
    for (size_t i = 0; ok && i < LAST; i++) {
        ok = BN_copy(number, split->shares[i]) != NULL &&
             BN_mul_word(number, split->factors[prime][i]) && BN_sub(solution, solution, number);
    }
    uint64_t last = split->factors[prime][LAST];
    if (!ok || !BN_set_word(number, last) || !BN_gcd(number, number, order, work->scratch)) {
        return FAILED;
    }
    if (!BN_is_one(number)) {
        return DRAW_AGAIN;
    }
    ok = BN_set_word(number, last) &&
         BN_mod_inverse(number, number, order, work->scratch) != NULL &&
         BN_mod_mul(solution, solution, number, order, work->scratch);
    return ok ? DONE : FAILED;
}

/* x = a + (p - 1) t, where t (p - 1) / 2 = (b - a) / 2 modulo (q - 1) / 2. */
static bool combine(struct workspace *work, BIGNUM *share)
{
    BN_CTX_start(work->scratch);
    BIGNUM *half_order = secret_number(work->scratch);
    BIGNUM *inverse = secret_number(work->scratch);
    BIGNUM *t = work->spare;
    bool ok = inverse != NULL && BN_rshift1(half_order, work->orders[1]) &&
              BN_rshift1(inverse, work->orders[0]) &&
              BN_mod_inverse(inverse, inverse, half_order, work->scratch) != NULL &&
              BN_sub(t, work->solutions[1], work->solutions[0]) && BN_rshift1(t, t) &&
              BN_mod_mul(t, t, inverse, half_order, work->scratch) &&
              BN_mul(t, t, work->orders[0], work->scratch) && BN_add(share, t, work->solutions[0]);
    BN_CTX_end(work->scratch);
    return ok;
}

static enum outcome draw_split(struct workspace *work, const struct rsa_parts *parts,
                               struct split *split)
{
    enum outcome outcome = draw_numbers(work, split) ? DONE : FAILED;
    for (size_t prime = 0; outcome == DONE && prime < 2; prime++) {
        outcome = solve(work, split, parts->private_exponent, prime);
    }
    if (outcome == DONE && !combine(work, split->shares[LAST])) {
        return FAILED;
    }
    for (size_t i = 0; outcome == DONE && i < AIDED_POWERS; i++) {
        if (BN_num_bits(split->shares[i]) + SHARE_SLACK_BITS < BN_num_bits(parts->modulus)) {
            outcome = DRAW_AGAIN;
        }
    }
    return outcome;
}

/* DRAW_AGAIN: this key's primes will not do. */
static enum outcome split_key(struct workspace *work, const EVP_PKEY *key, struct split *split)
{
    struct rsa_parts parts;
    rsa_parts_get(key, &parts);
    bool whole = parts.prime_count == 2 && parts.modulus != NULL && parts.private_exponent != NULL;
    enum outcome outcome = whole ? take_orders(work, &parts) : FAILED;
    if (outcome == DONE) {
        do {
            outcome = draw_split(work, &parts, split);
        } while (outcome == DRAW_AGAIN);
    }
    rsa_parts_clear(&parts);
    return outcome;
}

EVP_PKEY *split_generate(unsigned bits, uint32_t min_exponent, struct split *split)
{
    *split = (struct split){0};
    BN_CTX *scratch = BN_CTX_secure_new();
    if (scratch == NULL) {
        return NULL;
    }
    BN_CTX_start(scratch);
    struct workspace work;
    enum outcome outcome = workspace_init(&work, scratch) ? DRAW_AGAIN : FAILED;
    for (size_t i = 0; i < AIDED_POWERS; i++) {
        split->shares[i] = BN_new();
        outcome = split->shares[i] != NULL ? outcome : FAILED;
    }
    EVP_PKEY *key = NULL;
    while (outcome == DRAW_AGAIN) {
        bool made = generate_family(bits, 2, min_exponent, 1, &key);
        outcome = made ? split_key(&work, key, split) : FAILED;
        if (outcome != DONE) {
            EVP_PKEY_free(key);
            key = NULL;
        }
    }
    BN_CTX_end(scratch);
    BN_CTX_free(scratch);
    return key;
}
