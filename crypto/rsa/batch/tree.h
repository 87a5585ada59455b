/* Makes plans. It sees only public numbers. */
#ifndef RSA_BATCH_TREE_H
#define RSA_BATCH_TREE_H

#include "rsa/batch/chain.h"

struct node {
    mpz_t exponent;
    value v;
    struct node *left; /* NULL at a leaf */
    struct node *right;
};

/* Leaves come first, in the order of the exponents, and a node comes after its children. */
struct tree {
    struct chain chain;
    struct node nodes[2 * BATCH_MAX_SIZE - 1];
    enum tree_method method;
    unsigned size;
    unsigned node_count;
    value outputs[BATCH_MAX_SIZE];
};

/* For 2 to BATCH_MAX_SIZE pairwise coprime exponents above 1. False when memory is short. */
[[nodiscard]] bool plan_init(struct plan *plan, enum tree_method method, const uint32_t *exponents,
                             unsigned size);

/* Its two steps. The leaves are the first of the chain's inputs. The second step clears the tree.
 */
void tree_write(struct tree *tree, enum tree_method method, const uint32_t *exponents,
                unsigned size, unsigned inputs);
[[nodiscard]] bool tree_compile(struct tree *tree, struct plan *plan);

#endif
