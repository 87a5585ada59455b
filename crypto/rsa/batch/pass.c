/* Sets a pass up, and takes it through its stages. */
#include "rsa/batch/pass.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "common/secret.h"
#include "common/units.h"
#include "rsa/batch/blinding.h"
#include "rsa/batch/crt.h"
#include "rsa/batch/result_check.h"
#include "rsa/batch/root.h"
#include "rsa/batch/root_exponent.h"
#include "rsa/batch/round.h"

struct batch_worker {
    struct pass pass;
    cell *memory; /* all zeros between passes */
    size_t memory_cells;
};

static struct step plain_steps[] = {{.kind = STEP_ROOT}};
static const struct plan plain_plan = {
    .size = 1, .registers = 1, .step_count = 1, .steps = plain_steps};

struct batch_worker *batch_worker_new(void)
{
    return calloc(1, sizeof(struct batch_worker));
}

void batch_worker_free(struct batch_worker *worker)
{
    if (worker != NULL) {
        secret_free(worker->memory);
        free(worker);
    }
}

/* ---- Setting up ---- */

static unsigned count_batches(const struct batch_request *requests, size_t count)
{
    unsigned batches = 0;
    for (size_t i = 0; i < count; i++) {
        assert(requests[i].batch < requests[i].prepared->shape.width);
        batches = requests[i].batch < batches ? batches : requests[i].batch + 1;
    }
    return batches;
}

static void arrange_plain(struct pass *pass, struct batch_request *requests)
{
    for (unsigned i = 0; i < pass->batch_count; i++) {
        struct batch_request *request = &requests[i];
        assert(request->prepared->shape.lane_class == requests[0].prepared->shape.lane_class);
        struct pass_batch *batch = &pass->batches[i];
        batch->prepared = request->prepared;
        batch->first_member = request->member;
        batch->repeat = 0;
        for (unsigned earlier = 0; earlier < i; earlier++) {
            batch->repeat += requests[earlier].prepared == request->prepared &&
                             requests[earlier].member == request->member;
        }
        batch->leaves[0] = (struct leaf){
            .key = rsa_member(request->prepared->family, request->member), .request = request};
    }
    pass->plan = &plain_plan;
}

/* The plan is NULL when memory is short. */
static void arrange_tree(struct pass *pass, struct batch_request *requests, size_t count,
                         const struct plan *plan)
{
    struct prepared *prepared = requests[0].prepared;
    uint64_t members = pass->members;
    uint32_t exponents[BATCH_MAX_SIZE];
    unsigned size = 0;
    for (uint64_t rest = members; rest != 0; rest &= rest - 1) {
        unsigned member = __builtin_ctzll(rest);
        assert(size < BATCH_MAX_SIZE && member < prepared->family->batchable);
        const struct rsa_key *key = rsa_member(prepared->family, member);
        for (unsigned batch = 0; batch < pass->batch_count; batch++) {
            pass->batches[batch].leaves[size] = (struct leaf){.key = key};
        }
        exponents[size++] = (uint32_t)key->exponent[0];
    }
    for (unsigned batch = 0; batch < pass->batch_count; batch++) {
        pass->batches[batch].prepared = prepared;
        pass->batches[batch].first_member = __builtin_ctzll(members);
        pass->batches[batch].repeat = batch;
    }
    for (size_t i = 0; i < count; i++) {
        unsigned index = __builtin_popcountll(members & ((UINT64_C(1) << requests[i].member) - 1));
        struct leaf *leaf = &pass->batches[requests[i].batch].leaves[index];
        assert(requests[i].prepared == prepared && leaf->request == NULL);
        leaf->request = &requests[i];
    }
    pass->plan = plan != NULL ? plan : engine_take_plan(prepared->engine, exponents, size);
}

static void measure(struct pass *pass, const struct kernel *kernel)
{
    pass->primes = pass->batches[0].prepared->key->prime_count;
    pass->prime_bits = 0;
    pass->key_words = 0;
    for (unsigned batch = 0; batch < pass->batch_count; batch++) {
        const struct prepared *prepared = pass->batches[batch].prepared;
        pass->prime_bits =
            prepared->prime_bits > pass->prime_bits ? prepared->prime_bits : pass->prime_bits;
        pass->key_words =
            prepared->key->words > pass->key_words ? prepared->key->words : pass->key_words;
    }
    pass->chunks = 1;
    while (pass->chunks * kernel->words < pass->key_words) {
        pass->chunks++;
    }
}

static void lay_out(struct pass *pass, const struct kernel *kernel, struct cell_layout *layout)
{
    lanes_init(&pass->lanes, kernel, layout);
    size_t vector_cells = pass->lanes.vector_cells;
    pass->registers = cells_take(layout, pass->plan->registers * vector_cells);
    pass->root_exponents = cells_take(layout, (size_t)pass->primes * kernel->words);
    pass->unblind = cells_take(layout, vector_cells);
    pass->words = cells_take(layout, pass->chunks * pass->lanes.word_cells);
    pass->was_zero = cells_take(layout, (size_t)pass->plan->size * KERNEL_MAX_LANES);
    for (int i = 0; i < 2; i++) {
        pass->spare[i] = cells_take(layout, vector_cells);
        pass->plain[i] = cells_take(layout, pass->key_words + 1);
    }
    for (unsigned batch = 0; batch < pass->batch_count; batch++) {
        for (unsigned leaf = 0; leaf < pass->plan->size; leaf++) {
            pass->batches[batch].leaves[leaf].sum = cells_take(layout, pass->key_words);
        }
    }
}

/* Returns the cells in use, or 0 when memory is short. */
static size_t find_memory(struct batch_worker *worker)
{
    struct pass *pass = &worker->pass;
    const struct kernel *kernel = &pass->batches[0].prepared->chosen->kernel;
    measure(pass, kernel);
    struct cell_layout layout = {0};
    lay_out(pass, kernel, &layout);
    if (layout.used > worker->memory_cells) {
        cell *larger = secret_alloc_array(0, layout.used, sizeof(cell));
        if (larger == NULL) {
            return 0;
        }
        secret_free(worker->memory);
        worker->memory = larger;
        worker->memory_cells = layout.used;
    }
    layout = (struct cell_layout){.block = worker->memory};
    lay_out(pass, kernel, &layout);
    return layout.used;
}

/* ---- Running ---- */

static void take_root(struct pass *pass, cell *result, const cell *base)
{
    const struct kernel *kernel = pass->lanes.kernel;
    for (unsigned lane = 0; lane < kernel->lanes; lane++) {
        const struct lane_assignment *job = &pass->jobs[lane];
        const cell *exponent = pass->members == 0
                                   ? job->batch->leaves[0].key->primes[job->prime].crt_exponent
                                   : pass->root_exponents + (size_t)job->prime * kernel->words;
        put_words(pass, lane, exponent, job->batch->prepared->primes[job->prime].words);
    }
    raise_to_secret_exponent(pass, result, base);
}

static void follow_plan(struct pass *pass)
{
    const struct plan *plan = pass->plan;
    for (const struct step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        cell *result = pass_register(pass, step->result);
        const cell *a = pass_register(pass, step->a);
        if (step->kind == STEP_MULTIPLY) {
            lanes_multiply(&pass->lanes, result, a, pass_register(pass, step->b));
        } else if (step->kind == STEP_SQUARE) {
            lanes_square(&pass->lanes, result, a);
        } else if (step->kind == STEP_ROOT) {
            take_root(pass, result, a);
        } else {
            lanes_invert(&pass->lanes, result, a);
        }
    }
}

bool pass_take_roots(struct pass *pass)
{
    if (!blind(pass)) {
        return false;
    }
    follow_plan(pass);
    cell *blinded = pass_register(pass, pass->plan->outputs[0]);
    lanes_multiply(&pass->lanes, blinded, blinded, pass->unblind);
    return true;
}

static bool compute(struct pass *pass, root_taker *take_roots)
{
    if (pass->members != 0) {
        root_exponent(pass->batches[0].prepared, pass->members, pass->plan->root_is_inverse,
                      pass->root_exponents);
    }
    for (unsigned job = 0; job < pass->batch_count * pass->primes; job += pass->job_count) {
        start_round(pass, job);
        crt_in(pass);
        if (!take_roots(pass)) {
            return false;
        }
        crt_out(pass);
    }
    crt_write_outputs(pass);
    return true;
}

size_t pass_run_once(struct batch_worker *worker, struct batch_request *requests, size_t count,
                     const struct pass_recipe *recipe)
{
    struct pass *pass = &worker->pass;
    for (size_t i = 0; i < count; i++) {
        requests[i].ok = false;
        memset(requests[i].output, 0, requests[i].prepared->key->bytes);
    }
    pass->batch_count = count_batches(requests, count);
    pass->members = recipe->members;
    if (pass->members == 0) {
        arrange_plain(pass, requests);
    } else {
        arrange_tree(pass, requests, count, recipe->plan);
    }
    size_t cells = pass->plan == NULL ? 0 : find_memory(worker);
    if (cells > 0) {
        if (compute(pass, recipe->take_roots)) {
            recipe->check(pass);
        }
        explicit_bzero(worker->memory, cells * sizeof(cell));
    }
    if (pass->members != 0 && pass->plan != recipe->plan) {
        engine_return_plan(requests[0].prepared->engine, pass->plan);
    }

    size_t failed = 0;
    for (size_t i = 0; i < count; i++) {
        failed += !requests[i].ok;
    }
    for (unsigned batch = 0; failed > 0 && batch < pass->batch_count; batch++) {
        forget_blinding(&pass->batches[batch]);
        forget_root_exponents(pass->batches[batch].prepared);
    }
    choice_review(requests[0].prepared->chosen, clock_now());
    return failed;
}

size_t batch_run(struct batch_worker *worker, struct batch_request *requests, size_t count,
                 uint64_t members)
{
    if (count == 0) {
        return 0;
    }
    const struct pass_recipe plain = {.take_roots = pass_take_roots, .check = check_outputs};
    struct pass_recipe recipe = plain;
    if (count > count_batches(requests, count)) {
        recipe.members = members;
        for (size_t i = 0; i < count; i++) {
            recipe.members |= UINT64_C(1) << requests[i].member;
        }
    }
    size_t failed = pass_run_once(worker, requests, count, &recipe);
    for (size_t i = 0; failed > 0 && i < count; i++) {
        if (!requests[i].ok) {
            struct batch_request alone = requests[i];
            alone.batch = 0;
            pass_run_once(worker, &alone, 1, &plain);
            requests[i].ok = alone.ok;
        }
    }
    return failed;
}
