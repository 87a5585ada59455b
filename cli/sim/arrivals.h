/* Made-up traffic: when requests arrive, and for which members. */
#ifndef SIM_ARRIVALS_H
#define SIM_ARRIVALS_H

#include <stdint.h>

enum pattern {
    PATTERN_STEADY,       /* Poisson, members in turn, as nginx and the load generator pick them */
    PATTERN_RANDOM,       /* Poisson, members at random */
    PATTERN_BURSTY,       /* Poisson bursts of ARRIVALS_BURST, members in turn */
    PATTERN_ONE_EXPONENT, /* Poisson, one member */
    PATTERN_SKEWED,       /* Poisson, each member half as popular as the one before */
};

enum {
    ARRIVALS_BURST = 100,
};

[[nodiscard]] bool pattern_parse(const char *name, enum pattern *pattern);

struct arrivals {
    enum pattern pattern;
    unsigned members;
    double per_second;
    uint64_t count;
    unsigned short random[3]; /* the seed, at first */
};

/* Nanoseconds to the next arrival. */
uint64_t arrivals_gap(struct arrivals *arrivals);

/* Call it once for each arrival. */
unsigned arrivals_member(struct arrivals *arrivals);

#endif
