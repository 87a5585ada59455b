/*
 * X25519 (RFC 7748) on several keys at once, one in each lane of a vector. No branch or address
 * depends on a key or a result, and no lane affects another.
 */
#ifndef HANDSHAKE_LANES_H
#define HANDSHAKE_LANES_H

#include <stddef.h>
#include <stdint.h>

enum {
    X25519_LANES = 4,
    X25519_BYTES = 32
};

/* A scalar, a point or a shared secret for each lane. */
struct x25519_column {
    uint8_t lane[X25519_LANES][X25519_BYTES];
};

/* Its functions clamp the scalars, and leave no secret on the stack or in a vector register. */
struct x25519_kernel {
    const char *name;
    size_t fewest; /* agreements for which a pass is cheaper than OpenSSL */
    bool (*usable)(void);
    void (*prepare)(void); /* once, before public_keys() */
    void (*public_keys)(struct x25519_column *out, const struct x25519_column *scalars);
    /* A point of low order gives zeros. */
    void (*agree)(struct x25519_column *out, const struct x25519_column *scalars,
                  const struct x25519_column *points);
};

#if defined(__x86_64__)
extern const struct x25519_kernel x25519_ifma;
extern const struct x25519_kernel x25519_avx2;
/* For tests: Valgrind and most processors cannot run the real one. */
extern const struct x25519_kernel x25519_ifma_in_c;
#endif

#endif
