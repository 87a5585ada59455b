/* What the daemon and cooperating clients agree on. docs/cooperating-clients.md explains it. */
#ifndef PROTO_COOPERATIVE_H
#define PROTO_COOPERATIVE_H

#include <stddef.h>

/*
 * The certificate extension of client-aided RSA: a SEQUENCE of the INTEGERs d_1 .. d_k. The OID is
 * in the arc for those made from a UUID in pieces; some verifiers reject the one long number
 * of 2.25.
 */
#define AIDED_EXTENSION_OID "1.2.840.113556.1.8000.2554.3047.21283.48326.18691.40259.742242.820473"

enum {
    AIDED_POWERS = 4,       /* k */
    AIDED_FACTOR_BITS = 64, /* c */
};

/* Among a family's exponents in ascending order. The middle one of an odd count is its own. */
static inline size_t sibling_of(size_t index, size_t count)
{
    return count - 1 - index;
}

#endif
