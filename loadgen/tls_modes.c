#include "loadgen/tls_modes.h"

#include <stdio.h>
#include <string.h>

#include "common/command/cli.h"

/* By the mode's bit. */
static const char *const names[] = {"one-certificate", "sibling-powers", "client-aided", "puzzles"};

enum {
    MODE_COUNT = sizeof names / sizeof names[0]
};

static uint32_t mode_named(const char *word, size_t length)
{
    for (size_t i = 0; i < MODE_COUNT; i++) {
        if (strlen(names[i]) == length && strncmp(names[i], word, length) == 0) {
            return 1U << i;
        }
    }
    cli_bad_usage("--cooperative takes all, or a list of %s, %s, %s and %s, not \"%.*s\"", names[0],
                  names[1], names[2], names[3], (int)length, word);
}

uint32_t tls_modes_parse(const char *text)
{
    if (strcmp(text, "all") == 0) {
        return BATCHRSA_ALL_MODES;
    }
    uint32_t modes = 0;
    do {
        size_t length = strcspn(text, ",");
        modes |= mode_named(text, length);
        text += length;
    } while (*text++ != '\0');
    return modes;
}

const char *tls_modes_name(const struct batchrsa_cooperative_terms *terms)
{
    static char text[80];
    int length = 0;
    for (size_t i = 0; i < MODE_COUNT; i++) {
        if (terms->modes & 1U << i) {
            length += snprintf(text + length, sizeof text - (size_t)length,
                               length > 0 ? ",%s" : "%s", names[i]);
        }
    }
    if (terms->modes & BATCHRSA_PUZZLES) {
        snprintf(text + length, sizeof text - (size_t)length, "=%u", (unsigned)terms->puzzle_bits);
    }
    return length > 0 ? text : "none";
}
