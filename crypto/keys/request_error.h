/* Why a request failed: a code for programs, and a message that names the values concerned. */
#ifndef KEYS_REQUEST_ERROR_H
#define KEYS_REQUEST_ERROR_H

#include "proto/hash.h"

enum {
    REQUEST_ERROR_MESSAGE_SIZE = 1024,
};

/* The message goes to the caller. It is UTF-8, and holds nothing that depends on a secret. */
struct request_error {
    Batchrsa__Error code;
    char message[REQUEST_ERROR_MESSAGE_SIZE];
};

/* Such as ERROR_CODE(WRONG_LENGTH). */
#define ERROR_CODE(name) BATCHRSA__ERROR__ERROR_##name

/* Always returns false, so that a check that fails can return its result. */
[[gnu::format(printf, 3, 4)]] bool request_error_set(struct request_error *error,
                                                     Batchrsa__Error code, const char *format, ...);

[[nodiscard]] bool request_check_digest_size(const struct hash *hash, size_t size,
                                             struct request_error *error);

#endif
