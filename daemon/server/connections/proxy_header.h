/* The PROXY protocol's version 2 header, by which HAProxy says who a remote caller is. */
#ifndef SERVER_PROXY_HEADER_H
#define SERVER_PROXY_HEADER_H

#include <stddef.h>
#include <stdint.h>

#include "config/access.h"

enum {
    PROXY_HEADER_MAX_SIZE = 4096,
};

struct proxy_header {
    size_t size;               /* 0: it is not all there yet */
    char name[PEER_NAME_SIZE]; /* the common name of a verified certificate. Never empty */
};

/* Reads the header that data starts with. Returns why the caller cannot be served, or NULL. */
[[nodiscard]] const char *proxy_header_parse(const uint8_t *data, size_t size,
                                             struct proxy_header *header);

#endif
