/* The kernel for one size of prime, and how it runs a round, by how many jobs that has. */
#ifndef RSA_BATCH_CHOICE_H
#define RSA_BATCH_CHOICE_H

#include <stdatomic.h>

#include "kernel/kernel.h"

/* In nanoseconds, the least that each has been seen to take. */
struct speeds {
    uint64_t square[2];  /* of all lanes: wide, then narrow */
    uint64_t openssl[2]; /* one whole exponentiation, then two together */
};

/* Sets of numbers of jobs. */
struct ways {
    alignas(uint32_t) uint16_t narrow; /* these run two at a time, on the narrow form */
    uint16_t openssl;                  /* a round of these has its root taken by OpenSSL */
};

struct chosen_kernel {
    struct kernel kernel;
    struct kernel narrow; /* it has no lanes if there is none */
    unsigned prime_bits;
    bool may_use_openssl;
    struct speeds at_start; /* for first guesses at costs */
    _Atomic struct ways ways;

    /* Whoever swaps next_review for UINT64_MAX may change the other two. */
    _Atomic uint64_t next_review;
    uint64_t review_interval;
    struct speeds best;
};

/* What the user asks for, besides a kind. */
#define KERNEL_AUTO KERNEL_KINDS

/*
 * A kind that is asked for by name takes every root itself, and leaves to `scalar` only the sizes
 * that it lacks. Returns false, and which it was, if a kernel fails its trial.
 */
[[nodiscard]] bool choice_init(struct chosen_kernel *chosen, enum kernel_kind wanted,
                               unsigned prime_bits, enum kernel_kind *faulty);

/* The form for the next round, when so many jobs are left. */
const struct kernel *choice_form(const struct chosen_kernel *chosen, unsigned jobs);

bool choice_is_openssl(const struct chosen_kernel *chosen, unsigned jobs);

/* First guesses at nanoseconds, for up to kernel.lanes jobs. */
uint64_t choice_square_time(const struct chosen_kernel *chosen, unsigned jobs);
uint64_t choice_root_time(const struct chosen_kernel *chosen, unsigned jobs);

/*
 * The machine may have been busy at the start. So a few times, at growing intervals, this measures
 * again, for about as long as three lone requests take. Any thread may call it.
 */
void choice_review(struct chosen_kernel *chosen, uint64_t now);

#endif
