/* What sign and decrypt share: their options, and the reading of one input. */
#ifndef CLI_KEY_USE_H
#define CLI_KEY_USE_H

#include <sys/types.h>

#include <openssl/types.h>

#include "cli/remote.h"

/* clang-format off */
#define OPERATION_OPTIONS                                                                          \
    {"key", required_argument, NULL, 'k'},                                                         \
    {"padding", required_argument, NULL, 'p'},                                                     \
    {"hash", required_argument, NULL, 'H'},                                                        \
    {"mgf1-hash", required_argument, NULL, 'm'},                                                   \
    {"files-from", required_argument, NULL, 'F'},                                                  \
    {"null", no_argument, NULL, '0'},                                                              \
    {"force", no_argument, NULL, 'f'},                                                             \
    {"socket", required_argument, NULL, 's'},                                                      \
    {"timeout", required_argument, NULL, 't'}
/* clang-format on */

#define OPERATION_HELP                                                                             \
    "  --key PUBLIC         a certificate, a public key or a key reference\n" HASH_HELP            \
    "  --mgf1-hash NAME     for the mask, if it is not the same\n"                                 \
    "  --files-from LIST    take the FILEs from LIST too, one a line; - is standard input\n"       \
    "  --null               LIST has a NUL after each name, as from find -print0\n"                \
    "  --force              replace outputs that exist\n"                                          \
    "  --socket PATH        default: $BATCHRSA_SOCKET, the reference's, or\n"                      \
    "                       " BATCHRSA_DEFAULT_SOCKET "\n"                                         \
    "  --timeout TIME       for each answer (default 5s)\n"

enum {
    INPUT_BYTES = 64 * 1024, /* read at a time; no input that is sent whole has as many */
    CAUSE_BYTES = 256,
};

struct operation {
    const char *key_path;
    const char *padding;
    bool hash_given;
    const char *list_path;
    bool null_ends_names;
    bool force;
    struct remote remote;
    struct keyref ref;
    struct batchrsa_request request;

    /* What an input is. It is hashed if there is a hasher, and else sent whole. */
    EVP_MD_CTX *hasher;
    const char *input_name; /* such as "a ciphertext for this key" */
    size_t input_size;
    bool input_may_be_shorter;

    /* What a FILE's output is. */
    const char *ending;
    mode_t mode;
};

/* These three exit with EXIT_USAGE on a mistake. */
void operation_take_option(struct operation *operation, int option);

/* After the options. False if the key cannot be read, and then it has said why. */
[[nodiscard]] bool operation_read_key(struct operation *operation);

/* True for --padding pkcs1, false for the one other that is allowed. */
bool operation_is_pkcs1(const struct operation *operation, const char *other_padding);

/*
 * Reads a file to its end, and makes it the request's input, which lies in buffer. While a long one
 * is hashed, it polls the client unless that is NULL. On failure it writes the cause.
 */
[[nodiscard]] bool operation_read(struct operation *operation, int file, batchrsa_client *client,
                                  uint8_t buffer[INPUT_BYTES], char cause[CAUSE_BYTES]);

#endif
