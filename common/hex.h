#ifndef PROTO_HEX_H
#define PROTO_HEX_H

#include <stddef.h>
#include <stdint.h>

/* Writes 2 * `size` lowercase digits and a terminating NUL to `text`, and returns `text`. */
char *hex_encode(char *text, const uint8_t *bytes, size_t size);

#endif
