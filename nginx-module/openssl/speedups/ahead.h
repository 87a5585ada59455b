/*
 * X25519 that is done before OpenSSL asks for it: key shares, and the agreements of handshakes that
 * are about to run. Each is given out once and wiped. All of it lies in memory that a forked child
 * finds zeroed and that no core file holds.
 *
 * Only the thread that started it is served. Whoever gets "false" asks OpenSSL.
 */
#ifndef HANDSHAKE_AHEAD_H
#define HANDSHAKE_AHEAD_H

#include <openssl/types.h>

#include "lanes/lanes.h"

struct x25519_share {
    uint8_t private_key[X25519_BYTES];
    uint8_t public_key[X25519_BYTES];
};

struct x25519_request {
    uint8_t peer[X25519_BYTES];
    EVP_PKEY *own; /* NULL if the handshake has yet to make its share */
};

/* The fastest that this processor has, or NULL. */
const struct x25519_kernel *ahead_best_kernel(void);

/*
 * False if the kernel fails its self-test, or memory cannot be kept from a forked child. OpenSSL's
 * error queue then says which.
 */
[[nodiscard]] bool ahead_start(const struct x25519_kernel *chosen);

/* For the event loop: one pass, then each lane in turn while its handshake runs, then the end. */

[[nodiscard]] bool ahead_agree(const struct x25519_request *requests, size_t count);
void ahead_select(size_t lane);
/* Wipes the selected lane. True if its secret was taken. */
bool ahead_deselect(void);
void ahead_end(void);

/* Whether the latest agreement, ours or OpenSSL's, was with this peer. */
bool ahead_last_peer_was(const uint8_t peer[X25519_BYTES]);

/* For the provider. */

[[nodiscard]] bool ahead_take_share(struct x25519_share *share);

/* Never gives the zeros of a point of low order: OpenSSL has the error for those. */
[[nodiscard]] bool ahead_take_secret(const uint8_t private_key[X25519_BYTES],
                                     const uint8_t peer[X25519_BYTES],
                                     uint8_t secret[X25519_BYTES]);

#endif
