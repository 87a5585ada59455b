/*
 * Prepared requests, and the check of their answers. Checking must cost less than the daemon's
 * work, so a plaintext is compared with the one that was encrypted, and a PKCS #1 v1.5 or Ed25519
 * signature, which never changes, is verified once and compared from then on. PSS and ECDSA are
 * verified every time.
 */
#ifndef LOADGEN_SAMPLES_H
#define LOADGEN_SAMPLES_H

#include <openssl/types.h>

#include "loadgen/options.h"

struct sample {
    struct batchrsa_request request;
    EVP_PKEY_CTX *public_key; /* set up to verify or encrypt; the first sample of a key owns it */
    bool answer_known;
    size_t answer_size;
    uint8_t answer[BATCHRSA_MAX_OUTPUT];
    uint8_t input[BATCHRSA_MAX_OUTPUT];
};

/* Taken in order, they go round the keys. */
struct samples {
    struct sample *items;
    size_t count;
    size_t key_count;
};

/* False if OpenSSL cannot use one of the keys in this way. Free them in either case. */
[[nodiscard]] bool samples_prepare(struct samples *samples, const struct daemon_options *options,
                                   const struct batchrsa_key *const *keys, size_t key_count);
void samples_free(struct samples *samples);

[[nodiscard]] bool sample_check(struct sample *sample, const uint8_t *answer, size_t size);

#endif
