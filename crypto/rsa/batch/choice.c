#include "rsa/batch/choice.h"

#include <assert.h>
#include <sys/param.h>

#include "common/units.h"
#include "kernel/registry.h"
#include "kernel/trial.h"

#define FIRST_REVIEW (2 * SECOND)
#define LAST_REVIEW (128 * SECOND)

/* The squarings that an exponentiation is worth, for each bit. */
static const double PER_ROOT_BIT = 1.33;
/* A family keeps its kernel, so only a gap that noise does not make overrules the usual order. */
static const double CLEARLY_QUICKER = 1.3;

static bool has(unsigned set, unsigned jobs)
{
    return set >> jobs & 1;
}

static bool has_narrow(const struct chosen_kernel *chosen)
{
    return chosen->narrow.lanes > 0;
}

/* ---- Costs ---- */

static uint64_t square_time(const struct speeds *speeds, bool is_narrow, unsigned jobs)
{
    return is_narrow ? howmany(jobs, KERNEL_NARROW_LANES) * speeds->square[1] : speeds->square[0];
}

static uint64_t own_root_time(const struct chosen_kernel *chosen, uint64_t square)
{
    return (uint64_t)(PER_ROOT_BIT * chosen->prime_bits * (double)square);
}

static uint64_t openssl_root_time(const struct speeds *speeds, unsigned jobs)
{
    return jobs / 2 * speeds->openssl[1] + jobs % 2 * speeds->openssl[0];
}

uint64_t choice_square_time(const struct chosen_kernel *chosen, unsigned jobs)
{
    return square_time(&chosen->at_start, choice_form(chosen, jobs) == &chosen->narrow, jobs);
}

uint64_t choice_root_time(const struct chosen_kernel *chosen, unsigned jobs)
{
    return choice_is_openssl(chosen, jobs)
               ? openssl_root_time(&chosen->at_start, jobs)
               : own_root_time(chosen, choice_square_time(chosen, jobs));
}

/* ---- Ways ---- */

static struct ways quickest_ways(const struct chosen_kernel *chosen)
{
    const struct speeds *best = &chosen->best;
    struct ways ways = {0};
    for (unsigned jobs = 1; jobs <= chosen->kernel.lanes; jobs++) {
        bool is_narrow = has_narrow(chosen) && square_time(best, true, jobs) < best->square[0];
        uint64_t own_time = own_root_time(chosen, square_time(best, is_narrow, jobs));
        ways.narrow |= is_narrow << jobs;
        bool is_openssl = chosen->kernel.kind == KERNEL_SCALAR ||
                          (chosen->may_use_openssl && openssl_root_time(best, jobs) < own_time);
        ways.openssl |= is_openssl << jobs;
    }
    return ways;
}

const struct kernel *choice_form(const struct chosen_kernel *chosen, unsigned jobs)
{
    struct ways ways = atomic_load(&chosen->ways);
    return has(ways.narrow, MIN(jobs, chosen->kernel.lanes)) ? &chosen->narrow : &chosen->kernel;
}

bool choice_is_openssl(const struct chosen_kernel *chosen, unsigned jobs)
{
    struct ways ways = atomic_load(&chosen->ways);
    return has(ways.openssl, jobs);
}

/* False if memory was short, and has been every time. */
static bool measure(struct chosen_kernel *chosen)
{
    const struct kernel *forms[] = {&chosen->kernel, &chosen->narrow};
    struct speeds *best = &chosen->best;
    /* OpenSSL runs first: just after an idle period, vector code can take twice its usual time. */
    if (chosen->may_use_openssl) {
        openssl_race(chosen->prime_bits, best->openssl);
    }
    kernel_race(forms, has_narrow(chosen) ? 2 : 1, chosen->prime_bits, best->square);
    return best->square[0] < UINT64_MAX &&
           (!chosen->may_use_openssl || best->openssl[0] < UINT64_MAX);
}

void choice_review(struct chosen_kernel *chosen, uint64_t now)
{
    uint64_t due = atomic_load(&chosen->next_review);
    if (now < due || !atomic_compare_exchange_strong(&chosen->next_review, &due, UINT64_MAX)) {
        return;
    }
    measure(chosen);
    atomic_store(&chosen->ways, quickest_ways(chosen));
    chosen->review_interval *= 4;
    if (chosen->review_interval <= LAST_REVIEW) {
        atomic_store(&chosen->next_review, now + chosen->review_interval);
    }
}

/* ---- The kernel ---- */

/* In the usual order, best last. There is always one, as `scalar` and `gmp` have every size. */
static size_t list_candidates(struct kernel *kernels, enum kernel_kind wanted, unsigned prime_bits)
{
    if (wanted != KERNEL_AUTO && kernel_init(&kernels[0], wanted, prime_bits)) {
        return 1;
    }
    size_t count = 0;
    enum kernel_kind last = wanted == KERNEL_AUTO ? KERNEL_IFMA : KERNEL_SCALAR;
    for (enum kernel_kind kind = KERNEL_SCALAR; kind <= last; kind++) {
        count += kernel_init(&kernels[count], kind, prime_bits);
    }
    return count;
}

static const struct kernel *pick_kernel(const struct kernel *kernels, size_t count,
                                        unsigned prime_bits)
{
    const struct kernel *runners[KERNEL_KINDS];
    uint64_t times[KERNEL_KINDS];
    for (size_t i = 0; i < count; i++) {
        runners[i] = &kernels[i];
        times[i] = UINT64_MAX;
    }
    if (count > 1) {
        kernel_race(runners, count, prime_bits, times);
    }
    size_t best = count - 1;
    for (size_t i = best; i-- > 0;) {
        double for_a_lane = (double)times[i] / kernels[i].lanes;
        if (times[i] < UINT64_MAX &&
            CLEARLY_QUICKER * for_a_lane < (double)times[best] / kernels[best].lanes) {
            best = i;
        }
    }
    return &kernels[best];
}

bool choice_init(struct chosen_kernel *chosen, enum kernel_kind wanted, unsigned prime_bits,
                 enum kernel_kind *faulty)
{
    struct kernel kernels[KERNEL_KINDS];
    size_t count = list_candidates(kernels, wanted, prime_bits);
    assert(count > 0);
    /* A wrong result from any of them speaks against the whole processor. */
    for (size_t i = 0; i < count; i++) {
        *faulty = kernels[i].kind;
        if (!kernel_trial(&kernels[i], prime_bits)) {
            return false;
        }
    }
    *chosen = (struct chosen_kernel){
        .kernel = *pick_kernel(kernels, count, prime_bits),
        .prime_bits = prime_bits,
        .review_interval = FIRST_REVIEW,
        .best = {{UINT64_MAX, UINT64_MAX}, {UINT64_MAX, UINT64_MAX}},
    };
    *faulty = chosen->kernel.kind;
    bool is_scalar = chosen->kernel.kind == KERNEL_SCALAR;
    chosen->may_use_openssl = is_scalar || wanted == KERNEL_AUTO;
    if ((kernel_init_narrow(&chosen->narrow, &chosen->kernel) &&
         !kernel_trial(&chosen->narrow, prime_bits)) ||
        !measure(chosen)) {
        return false;
    }
    chosen->at_start = chosen->best;
    bool has_a_choice = has_narrow(chosen) || (chosen->may_use_openssl && !is_scalar);
    atomic_init(&chosen->ways, quickest_ways(chosen));
    atomic_init(&chosen->next_review, has_a_choice ? clock_now() + FIRST_REVIEW : UINT64_MAX);
    return true;
}
