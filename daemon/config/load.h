/* Makes a config: the defaults, then the file, then the flags. */
#ifndef CONFIG_LOAD_H
#define CONFIG_LOAD_H

#include "config/settings.h"

struct flag {
    const struct setting *setting;
    const char *value;
};

/* Kept for the daemon's whole life, since the flags hold through every reload. */
struct command_line {
    const char *file; /* may be NULL */
    struct flag *flags;
    size_t flag_count;
};

/* NULL, and the cause in error, if anything is wrong. One thread at a time. */
[[nodiscard]] struct config *config_load(struct command_line *command_line,
                                         char error[CONFIG_ERROR_SIZE]);

#endif
