/* The text of every error that a C client reports. In the static archive only. */
#ifndef CLIENT_LIB_ERROR_MESSAGE_H
#define CLIENT_LIB_ERROR_MESSAGE_H

#include <string.h>

#include "batchrsa.h"
#include "proto/frame.h"

enum {
    ERROR_CAUSE_SIZE = 512,
    ERROR_MESSAGE_SIZE = ERROR_CAUSE_SIZE + 256,
    ERROR_KEY_ID_BYTES = 6, /* the prefix of a key id that a message shows */
};

/* What an error message says about its request. */
struct request_summary {
    const char *operation; /* a static string, such as "sign" */
    bool has_key;
    uint8_t key_id_prefix[ERROR_KEY_ID_BYTES];
};

/* `key` may be NULL. */
static inline struct request_summary summarize_operation(const char *operation,
                                                         const struct batchrsa_key_id *key)
{
    struct request_summary summary = {.operation = operation, .has_key = key != nullptr};
    if (key != nullptr) {
        memcpy(summary.key_id_prefix, key->bytes, sizeof summary.key_id_prefix);
    }
    return summary;
}

enum batchrsa_error error_from_wire(Batchrsa__Error error);

struct request_summary summarize_request(const struct batchrsa_request *request);

/*
 * Writes a message such as "sign with key 5f0c41d7a9e2 at SOCKET: digest has 20 bytes, expected 32
 * for sha256", and returns it. `cause` is the daemon's or the library's explanation, or "".
 */
char *error_format_message(char message[static ERROR_MESSAGE_SIZE], enum batchrsa_error error,
                           struct request_summary request, const char *socket, const char *cause);

/* The same without batchrsa_strerror(error), which OpenSSL's error queue prints by itself. */
char *error_format_context(char message[static ERROR_MESSAGE_SIZE], enum batchrsa_error error,
                           struct request_summary request, const char *socket, const char *cause);

/* Writes the message for a failure of batchrsa_open(socket), which leaves no client to ask. */
char *error_format_open_failure(char message[static ERROR_MESSAGE_SIZE], enum batchrsa_error error,
                                const char *socket);

#endif
