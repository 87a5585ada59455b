/* What the provider's tests share: one key, both as a reference and as itself. */
#ifndef TESTS_PROVIDER_FIXTURE_H
#define TESTS_PROVIDER_FIXTURE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include <cmocka.h>
#include <openssl/evp.h>

enum {
    KEY_BYTES = 256
};

extern EVP_PKEY *reference;
extern EVP_PKEY *real_key;
extern pid_t daemon_pid;

/* Signs the number with the reference and verifies it. Asserts nothing, so any thread may ask. */
bool signs_correctly(unsigned number);

/* The real key, made with our provider. The caller frees it. */
EVP_PKEY *real_key_through_us(void);

/* The error queue must say that the private key stays in the daemon. Empties it. */
void assert_stays_in_daemon(void);

/* Each returns how many of its tests failed. */
int run_operation_tests(void);
int run_number_tests(void);
int run_scheme_tests(void);
int run_concurrency_tests(void);

#endif
