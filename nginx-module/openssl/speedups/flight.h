/*
 * Finds a client's X25519 share in the bytes that OpenSSL has yet to read. It is only a guess at
 * what OpenSSL will ask for: a wrong one wastes a lane, and decides nothing.
 */
#ifndef HANDSHAKE_FLIGHT_H
#define HANDSHAKE_FLIGHT_H

#include <stddef.h>
#include <stdint.h>

/* Each points to 32 bytes of the flight, or is NULL. */
struct flight_shares {
    const uint8_t *plain;
    const uint8_t *hybrid; /* the X25519 half of X25519MLKEM768 */
};

/* Of a TLS 1.3 ClientHello that lies whole in the first record. */
struct flight_shares flight_hello_shares(const uint8_t *flight, size_t size);

/* Of a TLS 1.2 flight that begins with its ClientKeyExchange. */
const uint8_t *flight_key_exchange_share(const uint8_t *flight, size_t size);

#endif
