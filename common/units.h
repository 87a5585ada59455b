/* Numbers and times as people type them in flags and config files, and the clocks. */
#ifndef PROTO_UNITS_H
#define PROTO_UNITS_H

#include <stdint.h>

/* Times are nanoseconds in a uint64_t everywhere. */
#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)

/* A whole decimal number from min to max, with nothing before or after it. */
[[nodiscard]] bool parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *value);

/* Such as "250us", "1.5ms", "10s", "5m" or "1h", up to a year. Only "0" needs no unit. */
[[nodiscard]] bool parse_duration(const char *text, uint64_t *nanoseconds);

uint64_t clock_now(void);

/* The CPU time of the calling thread. */
uint64_t clock_thread_cpu(void);

#endif
