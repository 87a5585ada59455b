/* What a private operation costs in OpenSSL on this host. It is measured with a signature. */
#ifndef KEYS_BASELINE_H
#define KEYS_BASELINE_H

#include <stdint.h>

#include <openssl/types.h>

/* Returns the least CPU time of a few signatures, in nanoseconds, or 0 if OpenSSL cannot sign. */
uint64_t baseline_measure_cost(const EVP_PKEY *key);

/* The same, measured once for each type, size and number of primes. Not thread-safe. */
uint64_t baseline_get_cost(const EVP_PKEY *key);

#endif
