/* The one table of settings. Each is both a flag and a key of the config file. */
#ifndef CONFIG_SETTINGS_H
#define CONFIG_SETTINGS_H

#include <stddef.h>
#include <stdint.h>

#include "config/config.h"

enum setting_type {
    SETTING_KEYS, /* may be repeated */
    SETTING_RULE, /* a part of a rule, for rule_read() */
    SETTING_PATH, /* a char *; all the types below are a uint64_t */
    SETTING_NUMBER,
    SETTING_DURATION,
    SETTING_SIZE,
    SETTING_SWITCH,
    SETTING_CHOICE, /* an index into the choices */
    SETTING_MODE,
    SETTING_USER,
    SETTING_GROUP,
};

struct setting {
    const char *name;
    enum setting_type type;
    size_t offset; /* in struct config */
    const char *help;
    uint64_t min;
    uint64_t max;
    const char *const *choices; /* ends with NULL */
};

enum {
    SETTING_COUNT = 35
};

extern const struct setting settings[SETTING_COUNT];

/* Reads a value of one of those types. On failure says what the setting takes. */
[[nodiscard]] bool setting_parse(const struct setting *setting, const char *text, uint64_t *value,
                                 char error[CONFIG_ERROR_SIZE]);

/* A relative path is taken from `folder`, unless that is NULL. */
[[nodiscard]] bool config_set(struct config *config, const struct setting *setting,
                              const char *value, const char *folder, char error[CONFIG_ERROR_SIZE]);

/* How help shows the value, such as "N" or "auto|gmp". Empty for a switch. */
void setting_placeholder(const struct setting *setting, char *out, size_t size);

#endif
