/* time-PEER KEY_FILE SECONDS prints, as JSON, the CPU time of one signature by a library. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <openssl/pem.h>

#include "bench/timers/peer.h"

static double seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Microseconds, or 0 on failure. Only the wall clock can be read without a system call. */
static double time_signing(double duration)
{
    double start = seconds(CLOCK_PROCESS_CPUTIME_ID);
    double end = seconds(CLOCK_MONOTONIC) + duration;
    double signatures = 0;
    do {
        unsigned made = peer_sign();
        if (made == 0) {
            return 0;
        }
        signatures += made;
    } while (seconds(CLOCK_MONOTONIC) < end);
    return (seconds(CLOCK_PROCESS_CPUTIME_ID) - start) * 1e6 / signatures;
}

static EVP_PKEY *read_key(const char *path)
{
    BIO *file = BIO_new_file(path, "r");
    EVP_PKEY *key = file == NULL ? NULL : PEM_read_bio_PrivateKey(file, NULL, NULL, NULL);
    BIO_free(file);
    return key;
}

int main(int argc, char **argv)
{
    EVP_PKEY *key = argc == 3 ? read_key(argv[1]) : NULL;
    /* The first signature pays for blinding and cached constants, and is not timed. */
    if (key == NULL || !peer_start(key) || peer_sign() == 0) {
        fprintf(stderr, "Usage: %s KEY_FILE SECONDS, with a key that it can use\n", argv[0]);
        return EXIT_FAILURE;
    }
    double microseconds = time_signing(strtod(argv[2], NULL));
    if (microseconds == 0 || !peer_verify()) {
        fprintf(stderr, "%s failed to sign\n", peer_version());
        return EXIT_FAILURE;
    }
    printf("{\"version\": \"%s\", \"us\": %f}\n", peer_version(), microseconds);
    return EXIT_SUCCESS;
}
