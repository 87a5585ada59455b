#include "rsa/cooperative/hints.h"

#include "proto/cooperative.h"
#include "rsa/batch/crt.h"
#include "rsa/batch/pass.h"
#include "rsa/batch/result_check.h"
#include "rsa/batch/tree.h"

static uint64_t all_members(const struct family *family)
{
    return family->batchable <= BATCH_MAX_SIZE ? (UINT64_C(1) << family->batchable) - 1 : 0;
}

/* Leaf 0 is blinded, so its client's hint does not fit it, and its sibling's is no use alone. */
static bool can_use_hint(const struct family *family, size_t member)
{
    size_t size = family->batchable;
    return size <= BATCH_MAX_SIZE && member > 0 && member + 1 < size &&
           sibling_of(member, size) != member;
}

uint32_t hints_wanted(const struct family *family, uint64_t members)
{
    uint32_t wanted = 0;
    for (size_t member = 0; members == all_members(family) && member < BATCH_MAX_SIZE; member++) {
        wanted |= (uint32_t)can_use_hint(family, member) << member;
    }
    return wanted;
}

uint64_t hints_sibling_exponent(const struct family *family, unsigned member)
{
    if (!can_use_hint(family, member)) {
        return 0;
    }
    return rsa_small_exponent(rsa_member(family, sibling_of(member, family->batchable)));
}

/*
 * Leaf i's hint is input size + i. Where two leaves with hints meet, their product takes the place
 * of the node's v, and compiling drops the steps that made that.
 */
bool hints_plan(struct plan *plan, const struct batch_engine *engine, const struct family *family)
{
    uint32_t wanted = hints_wanted(family, all_members(family));
    *plan = (struct plan){0};
    if (wanted == 0) {
        return true;
    }
    unsigned size = (unsigned)family->batchable;
    uint32_t exponents[BATCH_MAX_SIZE];
    for (unsigned i = 0; i < size; i++) {
        exponents[i] = (uint32_t)rsa_small_exponent(rsa_member(family, i));
    }
    struct tree tree;
    tree_write(&tree, engine_method(engine), exponents, size, 2 * size);
    for (unsigned i = size; i < tree.node_count && !tree.chain.out_of_memory; i++) {
        unsigned left = (unsigned)(tree.nodes[i].left - tree.nodes);
        unsigned right = (unsigned)(tree.nodes[i].right - tree.nodes);
        if (wanted >> left & wanted >> right & 1) {
            tree.chain.operations[tree.nodes[i].v] =
                (struct operation){STEP_MULTIPLY, (value)(size + left), (value)(size + right)};
        }
    }
    return tree_compile(&tree, plan);
}

static bool take_roots(struct pass *pass)
{
    unsigned size = pass->plan->size;
    for (unsigned leaf = 0; leaf < size; leaf++) {
        if (can_use_hint(pass->batches[0].prepared->family, leaf)) {
            ct_mask was_zero[KERNEL_MAX_LANES];
            crt_reduce_to_unit(pass, leaf, SIDE_INPUT + 1, pass_register(pass, size + leaf),
                               was_zero);
        }
    }
    return pass_take_roots(pass);
}

bool hints_run(struct batch_worker *worker, const struct plan *plan, struct batch_request *requests,
               size_t count)
{
    const struct family *family = requests[0].prepared->family;
    const struct pass_recipe recipe = {
        .members = all_members(family),
        .plan = plan,
        .take_roots = take_roots,
        .check = check_outputs,
    };
    return pass_run_once(worker, requests, count, &recipe) == 0;
}
