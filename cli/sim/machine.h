/* A family, and how long each shape of its passes takes. */
#ifndef SIM_MACHINE_H
#define SIM_MACHINE_H

#include "keys/family.h"

struct machine {
    struct workload workload;
    uint64_t pass_time[BATCH_MAX_SIZE + 1][BATCH_MAX_WIDTH + 1]; /* by tree size and batches */
    uint64_t wakeup_time;  /* of CPU, to wake a thread and pass a message through a socket */
    uint64_t openssl_time; /* of CPU, for a signature with this key */
};

struct machine_key {
    unsigned bits;
    unsigned primes;
    unsigned count;
    uint32_t min_exponent;
};

/* Shortest first. */
void sort_times(uint64_t *times, size_t count);

/* A throwaway family, or NULL. Its keys have a baseline_cost. */
[[nodiscard]] struct family *machine_make_family(const struct machine_key *wanted);

/* Times real passes here, on a family made for the purpose. Returns NULL, or a static message. */
[[nodiscard]] const char *machine_measure(struct machine *machine, const struct machine_key *key,
                                          const char *kernel);

/* The papers' server: one batch at a time, at the cost that their formula gives. */
void machine_from_papers(struct machine *machine, const struct machine_key *key, uint64_t rsa_time);

#endif
