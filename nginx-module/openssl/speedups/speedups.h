/*
 * Providers that make a TLS handshake cheaper, for the whole process. They need no daemon and
 * know nothing of nginx.
 */
#ifndef HANDSHAKE_SPEEDUPS_H
#define HANDSHAKE_SPEEDUPS_H

#include "lanes/lanes.h"

struct speedups {
    bool key_schedule;
    const struct x25519_kernel *x25519; /* NULL if that stays with OpenSSL */
};

/*
 * Once in a process, before it has other threads. The kernel may be NULL. It replaces only what
 * OpenSSL's default provider would have served, and nothing in FIPS mode. On failure it replaces
 * nothing, and OpenSSL's error queue says why. The result is what a fetch now finds.
 */
struct speedups speedups_start(const struct x25519_kernel *kernel);

/*
 * For a parent process that creates an SSL_CTX for its children: from OpenSSL 4.1, SSL_CTX_new()
 * fetches TLS1-PRF and keeps it. A KDF that is fetched between these two calls is ours. It forwards
 * every call to OpenSSL's until speedups_start(). Either may be called repeatedly.
 */
void speedups_begin_prefetch(void);
void speedups_end_prefetch(void);

#endif
