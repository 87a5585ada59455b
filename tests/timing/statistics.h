/* Judges differences between paired times, with no assumption about their distribution. */
#ifndef TIMING_STATISTICS_H
#define TIMING_STATISTICS_H

#include <stddef.h>
#include <stdint.h>

struct finding {
    double score;  /* Wilcoxon's signed ranks, in standard deviations from no difference */
    double mean;   /* of the 90% that are nearest to zero, in nanoseconds */
    double margin; /* of that mean, at 95% confidence */
};

/* Reorders the differences. */
struct finding judge(int64_t *differences, size_t count);

#endif
