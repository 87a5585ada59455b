/*
 * Fiat's batch tree. At a node, E is the product of the exponents below it, m the product of the
 * roots that are sought there, and v = m^E. v goes up from the leaves, one real root is taken at
 * the top, and its result is split on the way down.
 */
#include "rsa/batch/tree.h"

#include <stdlib.h>

static struct node *top_of(struct tree *tree)
{
    return &tree->nodes[tree->node_count - 1];
}

/* ---- The way up ---- */

/* v = v_L^(E_R) v_R^(E_L). */
static struct node *join(struct tree *tree, struct node *left, struct node *right)
{
    struct node *node = &tree->nodes[tree->node_count++];
    node->left = left;
    node->right = right;
    mpz_init(node->exponent);
    mpz_mul(node->exponent, left->exponent, right->exponent);
    const struct term terms[] = {{left->v, right->exponent}, {right->v, left->exponent}};
    node->v = chain_power_product(&tree->chain, terms, 2);
    return node;
}

static int by_exponent(const void *a, const void *b)
{
    return mpz_cmp((*(struct node *const *)a)->exponent, (*(struct node *const *)b)->exponent);
}

/*
 * Node reordering: each level pairs its smallest exponent with its largest, and so on inwards, so
 * that the products which meet on the next level are of one size.
 */
static void go_up(struct tree *tree)
{
    struct node *level[BATCH_MAX_SIZE];
    for (unsigned i = 0; i < tree->size; i++) {
        level[i] = &tree->nodes[i];
    }
    for (unsigned count = tree->size; count > 1; count = (count + 1) / 2) {
        qsort(level, count, sizeof(struct node *), by_exponent);
        for (unsigned i = 0; i < count / 2; i++) {
            level[i] = join(tree, level[i], level[count - 1 - i]);
        }
    }
}

/* ---- The way down, with no inversion ---- */

/* w = 1 / m. Down the left edge m is not known, and stands as VALUE_ONE. */
struct both_ways {
    value m;
    value w;
};

/*
 * w^(E_L) v_L = w_R^(E_L), because v_L cancels the left side's share of w. And v_R = w_R^-(E_R).
 * The two exponents are coprime, so Euclid's algorithm gets both w_R and m_R out of those.
 */
static struct both_ways split_off_right(struct chain *chain, const struct node *left,
                                        const struct node *right, value w)
{
    struct both_ways found = {
        .w = chain_multiply(chain, chain_power(chain, w, left->exponent), left->v),
        .m = right->v,
    };
    chain_split_powers(chain, &found.w, left->exponent, &found.m, right->exponent);
    return found;
}

static void put_cheaper_side_right(struct chain *chain, struct node *node, value w)
{
    int start = chain->length;
    split_off_right(chain, node->left, node->right, w);
    int length_as_is = chain->length;
    chain->length = start;
    split_off_right(chain, node->right, node->left, w);
    if (chain->length < length_as_is) {
        struct node *left = node->left;
        node->left = node->right;
        node->right = left;
    }
    chain->length = start;
}

/* m = w^(E - 1) v. */
static value m_from_w(struct chain *chain, const struct node *node, value w)
{
    mpz_t exponent;
    mpz_init(exponent);
    mpz_sub_ui(exponent, node->exponent, 1);
    value m = chain_multiply(chain, chain_power(chain, w, exponent), node->v);
    mpz_clear(exponent);
    return m;
}

static void go_down_inversion_free(struct tree *tree)
{
    struct chain *chain = &tree->chain;
    struct both_ways at[2 * BATCH_MAX_SIZE - 1] = {{0}};
    at[tree->node_count - 1] =
        (struct both_ways){.m = VALUE_ONE, .w = chain_root(chain, top_of(tree)->v)};
    for (unsigned i = tree->node_count - 1; i >= tree->size; i--) {
        struct node *node = &tree->nodes[i];
        put_cheaper_side_right(chain, node, at[i].w);
        struct both_ways right = split_off_right(chain, node->left, node->right, at[i].w);
        at[node->right - tree->nodes] = right;
        at[node->left - tree->nodes] = (struct both_ways){
            .m = at[i].m == VALUE_ONE ? VALUE_ONE : chain_multiply(chain, at[i].m, right.w),
            .w = chain_multiply(chain, at[i].w, right.m),
        };
    }
    for (unsigned i = 0; i < tree->size; i++) {
        tree->outputs[i] =
            at[i].m == VALUE_ONE ? m_from_w(chain, &tree->nodes[i], at[i].w) : at[i].m;
    }
}

/* ---- The way down, with delayed division (Shacham and Boneh, section 3.1) ---- */

struct promise {
    value numerator;
    value denominator;
};

/* m_R = m^X / (v_L^(X / E_L) v_R^((X - 1) / E_R)), where X = 0 mod E_L and X = 1 mod E_R. */
static struct promise promise_right(struct chain *chain, const struct node *node, struct promise m)
{
    mpz_t x;
    mpz_t x_left;
    mpz_t x_right;
    mpz_inits(x, x_left, x_right, NULL);
    mpz_invert(x_left, node->left->exponent, node->right->exponent);
    mpz_mul(x, x_left, node->left->exponent);
    mpz_tdiv_q(x_right, x, node->right->exponent);
    const struct term terms[] = {
        {m.denominator, x}, {node->left->v, x_left}, {node->right->v, x_right}};
    struct promise right;
    right.numerator = chain_power(chain, m.numerator, x);
    right.denominator = chain_power_product(chain, terms, 3);
    mpz_clears(x, x_left, x_right, NULL);
    return right;
}

/* Batched inversion: invert the product of all the denominators, then peel them off one by one. */
static void force_promises(struct tree *tree, const struct promise *leaves)
{
    struct chain *chain = &tree->chain;
    value product_before[BATCH_MAX_SIZE + 1] = {VALUE_ONE};
    for (unsigned i = 0; i < tree->size; i++) {
        product_before[i + 1] = chain_multiply(chain, product_before[i], leaves[i].denominator);
    }
    value inverse = chain_invert(chain, product_before[tree->size]);
    for (unsigned i = tree->size; i-- > 0;) {
        value reciprocal = chain_multiply(chain, inverse, product_before[i]);
        tree->outputs[i] = chain_multiply(chain, leaves[i].numerator, reciprocal);
        inverse = chain_multiply(chain, inverse, leaves[i].denominator);
    }
}

static void go_down_delayed_division(struct tree *tree)
{
    struct chain *chain = &tree->chain;
    struct promise at[2 * BATCH_MAX_SIZE - 1] = {{0}};
    at[tree->node_count - 1] = (struct promise){chain_root(chain, top_of(tree)->v), VALUE_ONE};
    for (unsigned i = tree->node_count - 1; i >= tree->size; i--) {
        const struct node *node = &tree->nodes[i];
        struct promise right = promise_right(chain, node, at[i]);
        struct promise *left = &at[node->left - tree->nodes];
        at[node->right - tree->nodes] = right;
        left->numerator = chain_multiply(chain, at[i].numerator, right.denominator);
        left->denominator = chain_multiply(chain, at[i].denominator, right.numerator);
    }
    force_promises(tree, at);
}

void tree_write(struct tree *tree, enum tree_method method, const uint32_t *exponents,
                unsigned size, unsigned inputs)
{
    *tree = (struct tree){.method = method, .size = size, .node_count = size};
    chain_init(&tree->chain, inputs);
    for (unsigned i = 0; i < size; i++) {
        mpz_init_set_ui(tree->nodes[i].exponent, exponents[i]);
        tree->nodes[i].v = (value)i;
    }
    go_up(tree);
    if (method == TREE_INVERSION_FREE) {
        go_down_inversion_free(tree);
    } else {
        go_down_delayed_division(tree);
    }
}

bool tree_compile(struct tree *tree, struct plan *plan)
{
    *plan =
        (struct plan){.size = tree->size, .root_is_inverse = tree->method == TREE_INVERSION_FREE};
    bool ok = chain_compile(&tree->chain, tree->outputs, plan);
    if (!ok) {
        plan_clear(plan);
    }
    for (unsigned i = 0; i < tree->node_count; i++) {
        mpz_clear(tree->nodes[i].exponent);
    }
    chain_clear(&tree->chain);
    return ok;
}

bool plan_init(struct plan *plan, enum tree_method method, const uint32_t *exponents, unsigned size)
{
    struct tree tree;
    tree_write(&tree, method, exponents, size, size);
    return tree_compile(&tree, plan);
}
