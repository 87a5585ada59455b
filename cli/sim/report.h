/* Simulates each kind of key and each policy, and reports the results. */
#ifndef SIM_REPORT_H
#define SIM_REPORT_H

#include <jansson.h>

#include "cli/sim/sim.h"

/* The kinds of key whose CPU use is compared. The first is also the baseline's. */
enum sim_key_kind {
    SIM_ORDINARY_KEY,
    SIM_THREE_PRIMES,
    SIM_FAMILY,
    SIM_KEY_KINDS,
};

struct report_options {
    struct machine_key key;                        /* of the setup's load */
    const struct machine *compared[SIM_KEY_KINDS]; /* each but the first may be NULL */
    unsigned web_servers;                          /* if not 0, add what pooling them gains */
    bool include_papers;
};

/* The setup's policy is ignored. NULL: no memory. */
[[nodiscard]] json_t *sim_report(const struct sim_setup *setup,
                                 const struct report_options *options);

/* The same for a person, on standard output. */
void sim_report_print(const json_t *report);

#endif
