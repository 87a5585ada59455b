/* The daemon's log: one line at a time on standard error. Any thread may write to it. */
#ifndef BASE_LOG_H
#define BASE_LOG_H

#include <stddef.h>
#include <stdint.h>

enum log_level {
    LOG_LEVEL_ERROR,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_INFO,
};

/* For lines that a client can cause. Starts as all zeros, and belongs to one thread. */
struct log_limit {
    uint64_t window_start;
    unsigned written;
    uint64_t left_out;
};

void log_set_level(enum log_level level);

/* The line is passed through log_escape(), so arguments may hold any bytes. */
__attribute__((format(printf, 2, 3))) void log_line(enum log_level level, const char *format, ...);

/* A warning, at most a few times in ten seconds. The next one says how many were left out. */
__attribute__((format(printf, 2, 3))) void log_limited(struct log_limit *limit, const char *format,
                                                       ...);

/* The ending of a regular noun that follows this number. */
static inline const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

/* Copies text as valid UTF-8, with \xNN for unseen characters and stray bytes. Cuts it to fit. */
void log_escape(char *out, size_t size, const char *text);

#endif
