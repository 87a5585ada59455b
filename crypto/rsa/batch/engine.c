#include "rsa/batch/engine.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernel/registry.h"
#include "kernel/trial.h"
#include "rsa/batch/tree.h"

enum {
    CACHED_PLANS = 256, /* every set of a family of 8; the largest plan takes about 40 KB */
    USUAL_PRIME_BITS = 1024,
};

struct kernel_for_size {
    struct chosen_kernel chosen;
    struct kernel_for_size *next;
};

struct plan_name {
    uint32_t exponents[BATCH_MAX_SIZE]; /* and then zeros */
};

/* The cache is one of its users, so a plan that is pushed out lives until its passes end. */
struct shared_plan {
    struct plan plan;
    unsigned users;
    uint64_t last_used;
    struct plan_name name;
};

struct batch_engine {
    enum kernel_kind wanted;
    enum tree_method method;

    pthread_mutex_t kernels_lock;
    struct kernel_for_size *kernels;
    char fault[160];

    pthread_mutex_t plans_lock;
    struct shared_plan *plans[CACHED_PLANS];
    uint64_t plan_uses;
};

/* ---- Kernels ---- */

static const char *set_wanted(struct batch_engine *engine, const char *name)
{
    engine->wanted = KERNEL_AUTO;
    if (strcmp(name, "auto") == 0) {
        return NULL;
    }
    for (enum kernel_kind kind = 0; kind < KERNEL_KINDS; kind++) {
        if (strcmp(name, kernel_name(kind)) == 0) {
            engine->wanted = kind;
            return kernel_supported(kind) ? NULL
                                          : "this processor cannot run that kernel: use auto";
        }
    }
    return "the kernel must be one of " KERNEL_CHOICES_TEXT;
}

/* So that a fault shows at the start, whatever keys there are. Each size has its own trials later.
 */
static const char *test_kernel(const struct batch_engine *engine)
{
    enum kernel_kind kind = engine->wanted == KERNEL_AUTO ? KERNEL_IFMA : engine->wanted;
    while (!kernel_supported(kind)) {
        kind--;
    }
    struct kernel kernel;
    if (!kernel_init(&kernel, kind, USUAL_PRIME_BITS) || !kernel_trial(&kernel, USUAL_PRIME_BITS)) {
        return "a kernel failed its self-test, so this build or processor is faulty";
    }
    return NULL;
}

static bool choose_kernel(struct batch_engine *engine, unsigned prime_bits,
                          struct chosen_kernel *chosen)
{
    enum kernel_kind faulty = KERNEL_GMP;
    if (choice_init(chosen, engine->wanted, prime_bits, &faulty)) {
        return true;
    }
    snprintf(engine->fault, sizeof engine->fault,
             "the %s kernel failed its self-test for %u-bit primes: this build or processor is "
             "faulty, or memory is short",
             kernel_name(faulty), prime_bits);
    return false;
}

static struct chosen_kernel *find_or_add_kernel(struct batch_engine *engine, unsigned prime_bits)
{
    for (struct kernel_for_size *entry = engine->kernels; entry != NULL; entry = entry->next) {
        if (entry->chosen.prime_bits == prime_bits) {
            return &entry->chosen;
        }
    }
    struct kernel_for_size *entry = malloc(sizeof *entry);
    if (entry == NULL || !choose_kernel(engine, prime_bits, &entry->chosen)) {
        free(entry);
        return NULL;
    }
    entry->next = engine->kernels;
    engine->kernels = entry;
    return &entry->chosen;
}

struct chosen_kernel *engine_kernel(struct batch_engine *engine, unsigned prime_bits)
{
    pthread_mutex_lock(&engine->kernels_lock);
    struct chosen_kernel *chosen = find_or_add_kernel(engine, prime_bits);
    pthread_mutex_unlock(&engine->kernels_lock);
    return chosen;
}

const char *batch_engine_fault(const struct batch_engine *engine)
{
    return engine->fault[0] != '\0' ? engine->fault : NULL;
}

/* ---- Plans ---- */

static void drop_user(struct shared_plan *shared)
{
    if (shared != NULL && --shared->users == 0) {
        plan_clear(&shared->plan);
        free(shared);
    }
}

static struct shared_plan *find_plan(struct batch_engine *engine, const struct plan_name *name)
{
    for (size_t i = 0; i < CACHED_PLANS && engine->plans[i] != NULL; i++) {
        struct shared_plan *shared = engine->plans[i];
        if (memcmp(&shared->name, name, sizeof *name) == 0) {
            shared->users++;
            shared->last_used = ++engine->plan_uses;
            return shared;
        }
    }
    return NULL;
}

/* Into the first free place, or that of the plan unused for longest. */
static void cache_plan(struct batch_engine *engine, struct shared_plan *shared)
{
    struct shared_plan **place = &engine->plans[0];
    for (size_t i = 1; i < CACHED_PLANS && *place != NULL; i++) {
        if (engine->plans[i] == NULL || engine->plans[i]->last_used < (*place)->last_used) {
            place = &engine->plans[i];
        }
    }
    drop_user(*place);
    *place = shared;
    shared->users++;
    shared->last_used = ++engine->plan_uses;
}

const struct plan *engine_take_plan(struct batch_engine *engine, const uint32_t *exponents,
                                    unsigned size)
{
    struct plan_name name = {0};
    memcpy(name.exponents, exponents, size * sizeof *exponents);
    pthread_mutex_lock(&engine->plans_lock);
    struct shared_plan *shared = find_plan(engine, &name);
    pthread_mutex_unlock(&engine->plans_lock);
    if (shared != NULL) {
        return &shared->plan;
    }

    /* Other workers go on meanwhile. If one makes the same plan, the spare ages out. */
    shared = calloc(1, sizeof *shared);
    if (shared == NULL || !plan_init(&shared->plan, engine->method, exponents, size)) {
        free(shared);
        return NULL;
    }
    shared->users = 1;
    shared->name = name;
    pthread_mutex_lock(&engine->plans_lock);
    cache_plan(engine, shared);
    pthread_mutex_unlock(&engine->plans_lock);
    return &shared->plan;
}

void engine_return_plan(struct batch_engine *engine, const struct plan *plan)
{
    pthread_mutex_lock(&engine->plans_lock);
    drop_user((struct shared_plan *)plan);
    pthread_mutex_unlock(&engine->plans_lock);
}

/* ---- The engine ---- */

enum tree_method engine_method(const struct batch_engine *engine)
{
    return engine->method;
}

static const char *set_method(struct batch_engine *engine, const char *name)
{
    if (strcmp(name, "inversion-free") == 0) {
        engine->method = TREE_INVERSION_FREE;
    } else if (strcmp(name, "delayed-division") == 0) {
        engine->method = TREE_DELAYED_DIVISION;
    } else {
        return "the tree must be inversion-free or delayed-division";
    }
    return NULL;
}

struct batch_engine *batch_engine_new(const char *kernel, const char *tree, const char **error)
{
    struct batch_engine *engine = calloc(1, sizeof *engine);
    if (engine == NULL) {
        *error = "out of memory";
        return NULL;
    }
    *error = set_method(engine, tree);
    if (*error == NULL) {
        *error = set_wanted(engine, kernel);
    }
    if (*error == NULL) {
        *error = test_kernel(engine);
    }
    if (*error != NULL) {
        free(engine);
        return NULL;
    }
    pthread_mutex_init(&engine->kernels_lock, NULL);
    pthread_mutex_init(&engine->plans_lock, NULL);
    return engine;
}

void batch_engine_free(struct batch_engine *engine)
{
    if (engine == NULL) {
        return;
    }
    while (engine->kernels != NULL) {
        struct kernel_for_size *next = engine->kernels->next;
        free(engine->kernels);
        engine->kernels = next;
    }
    for (size_t i = 0; i < CACHED_PLANS; i++) {
        drop_user(engine->plans[i]);
    }
    pthread_mutex_destroy(&engine->kernels_lock);
    pthread_mutex_destroy(&engine->plans_lock);
    free(engine);
}
