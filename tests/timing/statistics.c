#include "tests/timing/statistics.h"

#include <math.h>
#include <stdlib.h>

static int compare_sizes(const void *left, const void *right)
{
    long long a = llabs(*(const int64_t *)left);
    long long b = llabs(*(const int64_t *)right);
    return (a > b) - (a < b);
}

/* The clock is coarse, so ties are many. They share their mean rank; zeros have no sign. */
static double signed_rank_score(const int64_t *sorted, size_t count)
{
    double sum = 0;
    double variance = 0;
    for (size_t start = 0; start < count;) {
        size_t end = start + 1;
        while (end < count && compare_sizes(&sorted[start], &sorted[end]) == 0) {
            end++;
        }
        double rank = (double)(start + 1 + end) / 2;
        for (; start < end; start++) {
            double signed_rank = rank * ((sorted[start] > 0) - (sorted[start] < 0));
            sum += signed_rank;
            variance += signed_rank * signed_rank;
        }
    }
    return variance > 0 ? sum / sqrt(variance) : 0;
}

struct finding judge(int64_t *differences, size_t count)
{
    qsort(differences, count, sizeof *differences, compare_sizes);
    /* The largest are interrupts and other processes. */
    size_t kept = count - count / 10;
    double sum = 0;
    double squares = 0;
    for (size_t i = 0; i < kept; i++) {
        sum += (double)differences[i];
        squares += (double)differences[i] * (double)differences[i];
    }
    double mean = sum / (double)kept;
    double variance = squares / (double)kept - mean * mean;
    return (struct finding){.score = signed_rank_score(differences, count),
                            .mean = mean,
                            .margin = 1.96 * sqrt(variance / (double)kept)};
}
