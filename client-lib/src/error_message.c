#include "error_message.h"

#include <stdio.h>

#include "common/hex.h"
#include "formats/keyref.h"

#define FROM_LIBRARY (-1)
#define FROM_WIRE(name) BATCHRSA__ERROR__ERROR_##name

static const struct {
    enum batchrsa_error error;
    int wire;
    const char *phrase;
} errors[] = {
    {BATCHRSA_OK, FROM_WIRE(NONE), "success"},
    {BATCHRSA_ERROR_ARGUMENT, FROM_LIBRARY, "invalid argument"},
    {BATCHRSA_ERROR_SYSTEM, FROM_LIBRARY, "out of memory or file descriptors"},
    {BATCHRSA_ERROR_NO_DAEMON, FROM_LIBRARY, "no daemon can be reached on the socket"},
    {BATCHRSA_ERROR_NO_PERMISSION, FROM_LIBRARY, "no permission to open the socket"},
    {BATCHRSA_ERROR_TIMED_OUT, FROM_WIRE(TIMED_OUT), "timed out waiting for the daemon"},
    {BATCHRSA_ERROR_PROTOCOL, FROM_LIBRARY, "malformed response from the daemon"},
    {BATCHRSA_ERROR_BUFFER_TOO_SMALL, FROM_LIBRARY, "output buffer too small"},
    {BATCHRSA_ERROR_KEY_FILE, FROM_LIBRARY, "cannot read a usable public key from the file"},
    {BATCHRSA_ERROR_NO_KEY_SERVER, FROM_LIBRARY, "no key server can be reached"},
    {BATCHRSA_ERROR_KEY_NOT_LOADED, FROM_WIRE(UNKNOWN_KEY), "key not loaded"},
    {BATCHRSA_ERROR_OVERLOADED, FROM_WIRE(OVERLOADED), "the daemon is overloaded"},
    {BATCHRSA_ERROR_REFUSED, FROM_WIRE(NOT_PERMITTED), "not permitted by the daemon's config"},
    {BATCHRSA_ERROR_INPUT_LENGTH, FROM_WIRE(WRONG_LENGTH),
     "wrong length of ciphertext, digest or message"},
    {BATCHRSA_ERROR_INPUT_RANGE, FROM_WIRE(OUT_OF_RANGE), "ciphertext is not below the modulus"},
    {BATCHRSA_ERROR_DECRYPTION, FROM_WIRE(DECRYPT_FAILED), "decryption failed"},
    {BATCHRSA_ERROR_BAD_PARAMETER, FROM_WIRE(INVALID_ARGUMENT),
     "parameters do not fit each other or the key"},
    {BATCHRSA_ERROR_UNSUPPORTED, FROM_WIRE(UNSUPPORTED), "not supported by the daemon"},
    {BATCHRSA_ERROR_UNSUPPORTED, FROM_WIRE(UNSUPPORTED_VERSION), "not supported by the daemon"},
    {BATCHRSA_ERROR_SMALL_EXPONENT, FROM_WIRE(SMALL_EXPONENT),
     "PKCS #1 v1.5 decryption is refused for an exponent below 65537"},
    {BATCHRSA_ERROR_DAEMON, FROM_WIRE(INTERNAL), "failure inside the daemon"},
    {BATCHRSA_ERROR_RELOAD_FAILED, FROM_WIRE(RELOAD_FAILED), "reload failed, and nothing changed"},
    {BATCHRSA_ERROR_RELOAD_PARTIAL, FROM_LIBRARY, "reloaded, but some key files are unusable"},
};

enum {
    ERROR_COUNT = sizeof errors / sizeof errors[0]
};

const char *batchrsa_strerror(enum batchrsa_error error)
{
    for (size_t i = 0; i < ERROR_COUNT; i++) {
        if (errors[i].error == error) {
            return errors[i].phrase;
        }
    }
    return "unknown error";
}

enum batchrsa_error error_from_wire(Batchrsa__Error error)
{
    for (size_t i = 0; i < ERROR_COUNT; i++) {
        if (errors[i].wire != FROM_LIBRARY && errors[i].wire == (int)error) {
            return errors[i].error;
        }
    }
    return BATCHRSA_ERROR_DAEMON;
}

struct request_summary summarize_request(const struct batchrsa_request *request)
{
    switch (request->operation) {
    case BATCHRSA_DECRYPT_OAEP:
    case BATCHRSA_DECRYPT_PKCS1:
        return summarize_operation("decrypt", &request->key);
    case BATCHRSA_DECRYPT_PREMASTER:
        return summarize_operation("premaster", &request->key);
    case BATCHRSA_SIGN_PKCS1:
    case BATCHRSA_SIGN_PSS:
    case BATCHRSA_SIGN_ECDSA:
    case BATCHRSA_SIGN_ED25519:
        return summarize_operation("sign", &request->key);
    }
    return summarize_operation("request", &request->key);
}

/* Whether every cause of `error` says all that its phrase says. */
static bool is_cause_complete(enum batchrsa_error error)
{
    switch (error) {
    case BATCHRSA_ERROR_KEY_NOT_LOADED:
    case BATCHRSA_ERROR_REFUSED:
    case BATCHRSA_ERROR_INPUT_LENGTH:
    case BATCHRSA_ERROR_INPUT_RANGE:
    case BATCHRSA_ERROR_DECRYPTION:
    case BATCHRSA_ERROR_BAD_PARAMETER:
    case BATCHRSA_ERROR_SMALL_EXPONENT:
        return true;
    default:
        return false;
    }
}

char *error_format_context(char message[static ERROR_MESSAGE_SIZE], enum batchrsa_error error,
                           struct request_summary request, const char *socket, const char *cause)
{
    char key_id[2 * ERROR_KEY_ID_BYTES + 1];
    hex_encode(key_id, request.key_id_prefix, ERROR_KEY_ID_BYTES);
    if (error == BATCHRSA_ERROR_KEY_NOT_LOADED && request.has_key) {
        /* The daemon's message starts with this text too, and may go on. */
        char prefix[sizeof key_id + sizeof "key  is not loaded"];
        size_t length = (size_t)snprintf(prefix, sizeof prefix, "key %s is not loaded", key_id);
        if (cause[0] == '\0' || strncmp(cause, prefix, length) == 0) {
            snprintf(message, ERROR_MESSAGE_SIZE, "%s: %s in the daemon at %s%s", request.operation,
                     prefix, socket, cause[0] == '\0' ? "" : cause + length);
            return message;
        }
    }
    bool shows_key = request.has_key && strstr(cause, key_id) == nullptr;
    snprintf(message, ERROR_MESSAGE_SIZE, "%s%s%s at %s%s%s", request.operation,
             shows_key ? " with key " : "", shows_key ? key_id : "", socket,
             cause[0] != '\0' ? ": " : "", cause);
    return message;
}

char *error_format_message(char message[static ERROR_MESSAGE_SIZE], enum batchrsa_error error,
                           struct request_summary request, const char *socket, const char *cause)
{
    bool has_cause = cause[0] != '\0';
    if (has_cause ? is_cause_complete(error)
                  : error == BATCHRSA_ERROR_KEY_NOT_LOADED && request.has_key) {
        return error_format_context(message, error, request, socket, cause);
    }
    char reason[ERROR_CAUSE_SIZE];
    snprintf(reason, sizeof reason, "%s%s%s", batchrsa_strerror(error), has_cause ? ": " : "",
             cause);
    return error_format_context(message, error, request, socket, reason);
}

char *error_format_open_failure(char message[static ERROR_MESSAGE_SIZE], enum batchrsa_error error,
                                const char *socket)
{
    const char *path = keyref_socket(nullptr, socket);
    char cause[ERROR_CAUSE_SIZE] = "";
    if (error == BATCHRSA_ERROR_ARGUMENT) {
        snprintf(cause, sizeof cause, "the path has %zu bytes, expected 1 to %d", strlen(path),
                 KEYREF_SOCKET_BYTES - 1);
    }
    snprintf(message, ERROR_MESSAGE_SIZE, "socket '%.200s': %s", path,
             cause[0] != '\0' ? cause : batchrsa_strerror(error));
    return message;
}
