/* A library that the benchmarks compare with. main.c times it, and one other file defines these. */
#ifndef TESTS_BENCH_TIMERS_PEER_H
#define TESTS_BENCH_TIMERS_PEER_H

#include <openssl/evp.h>

const char *peer_version(void);

/* False if the library cannot use this key. */
bool peer_start(EVP_PKEY *key);

/* Returns how many signatures it made, or 0 on failure. */
unsigned peer_sign(void);

/* Whether the last signatures are right. */
bool peer_verify(void);

#endif
