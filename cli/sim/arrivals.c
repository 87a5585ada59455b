#include "cli/sim/arrivals.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/units.h"

static const char *const PATTERN_NAMES[] = {
    [PATTERN_STEADY] = "steady", [PATTERN_RANDOM] = "random",
    [PATTERN_BURSTY] = "bursty", [PATTERN_ONE_EXPONENT] = "one-exponent",
    [PATTERN_SKEWED] = "skewed",
};

bool pattern_parse(const char *name, enum pattern *pattern)
{
    for (size_t i = 0; i < sizeof PATTERN_NAMES / sizeof PATTERN_NAMES[0]; i++) {
        if (strcmp(name, PATTERN_NAMES[i]) == 0) {
            *pattern = (enum pattern)i;
            return true;
        }
    }
    return false;
}

uint64_t arrivals_gap(struct arrivals *arrivals)
{
    unsigned together = arrivals->pattern == PATTERN_BURSTY ? ARRIVALS_BURST : 1;
    if (arrivals->count % together != 0) {
        return 0;
    }
    double mean = together * (double)SECOND / arrivals->per_second;
    return (uint64_t)llround(-mean * log(1 - erand48(arrivals->random)));
}

unsigned arrivals_member(struct arrivals *arrivals)
{
    uint64_t turn = arrivals->count++;
    switch (arrivals->pattern) {
    case PATTERN_RANDOM:
        return (unsigned)(erand48(arrivals->random) * arrivals->members);
    case PATTERN_ONE_EXPONENT:
        return 0;
    case PATTERN_SKEWED:
        return (unsigned)-log2(1 - erand48(arrivals->random)) % arrivals->members;
    default:
        return (unsigned)(turn % arrivals->members);
    }
}
