#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "loadgen/histogram.h"

static void percentiles_are_close_at_every_scale(void **state)
{
    (void)state;
    static struct histogram histogram;
    for (uint64_t unit = 1; unit <= UINT64_MAX / 1000; unit *= 7) {
        histogram = (struct histogram){0};
        for (uint64_t i = 1; i <= 1000; i++) {
            histogram_add(&histogram, i * unit);
        }
        assert_in_range(histogram_percentile(&histogram, 0.5), 499 * unit, 501 * unit);
        assert_in_range(histogram_percentile(&histogram, 0.99), 988 * unit, 992 * unit);
        assert_in_range(histogram_percentile(&histogram, 1), 998 * unit, 1000 * unit);
    }
}

static void the_extremes_fit(void **state)
{
    (void)state;
    static struct histogram histogram;
    assert_int_equal(histogram_percentile(&histogram, 0.5), 0);
    histogram_add(&histogram, 0);
    histogram_add(&histogram, UINT64_MAX);
    assert_int_equal(histogram_percentile(&histogram, 0.5), 0);
    assert_true(histogram_percentile(&histogram, 0.51) > UINT64_MAX / 1000 * 998);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(percentiles_are_close_at_every_scale),
        cmocka_unit_test(the_extremes_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
