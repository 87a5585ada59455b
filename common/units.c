#include "common/units.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define YEAR (SECOND * 3600 * 24 * 365)

static const struct {
    const char *name;
    uint64_t nanoseconds;
} time_units[] = {
    {"us", MICROSECOND}, {"ms", MILLISECOND},  {"s", SECOND},
    {"m", 60 * SECOND},  {"h", 3600 * SECOND},
};

bool parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *value)
{
    if (!isdigit((unsigned char)text[0])) {
        return false;
    }
    char *end;
    errno = 0;
    unsigned long long number = strtoull(text, &end, 10);
    if (errno != 0 || *end != '\0' || number < min || number > max) {
        return false;
    }
    *value = number;
    return true;
}

bool parse_duration(const char *text, uint64_t *nanoseconds)
{
    if (strcmp(text, "0") == 0) {
        *nanoseconds = 0;
        return true;
    }
    char *end;
    /* The provider and the PKCS #11 module run in programs whose locale has a decimal comma. */
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (c_locale == (locale_t)0) {
        return false;
    }
    double number = strtod_l(text, &end, c_locale);
    freelocale(c_locale);
    /* strtod() also takes signs, exponents and "inf". */
    if (end == text || end != text + strspn(text, "0123456789.")) {
        return false;
    }
    end += strspn(end, " ");
    for (size_t i = 0; i < sizeof time_units / sizeof time_units[0]; i++) {
        double total = number * (double)time_units[i].nanoseconds;
        if (strcmp(end, time_units[i].name) == 0 && total <= (double)YEAR) {
            *nanoseconds = (uint64_t)total;
            return true;
        }
    }
    return false;
}

static uint64_t read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

uint64_t clock_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t clock_thread_cpu(void)
{
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}
