/* File formats that are not read, but are recognized so that a message can name a conversion. */
#ifndef KEYS_OTHER_FORMATS_H
#define KEYS_OTHER_FORMATS_H

#include <stddef.h>
#include <stdint.h>

struct other_format {
    const char *prefix;  /* the first bytes of such a file */
    bool is_private_key; /* false if the format may hold something else */
    const char *message;
};

/* Returns null if the file has none of these formats. */
const struct other_format *other_format_find(const uint8_t *bytes, size_t size);

#endif
