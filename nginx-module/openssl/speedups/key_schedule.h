/*
 * The key schedules of TLS 1.3 (RFC 8446, section 7.1) and TLS 1.2 (RFC 5246, section 5), from the
 * parameters that libssl gives its KDFs. False means that OpenSSL must answer: the parameters are
 * others than a handshake's, or wrong, or memory has run out.
 */
#ifndef HANDSHAKE_KEY_SCHEDULE_H
#define HANDSHAKE_KEY_SCHEDULE_H

#include <stddef.h>
#include <stdint.h>

#include <openssl/core.h>

typedef bool key_schedule(const OSSL_PARAM *params, uint8_t *out, size_t size);

key_schedule key_schedule_tls13;
key_schedule key_schedule_tls12;

#endif
