/* Using a key in the daemon, for a person: whatever fails has said what is wrong. */
#ifndef CLI_REMOTE_H
#define CLI_REMOTE_H

#include "batchrsa.h"
#include "formats/keyref.h"

enum {
    ID_TEXT_BYTES = 2 * BATCHRSA_KEY_ID_SIZE + 1,
    LISTED_ID_DIGITS = 12, /* of an ID in a listing or message */
};

struct remote {
    const char *socket;    /* from --socket, or NULL */
    uint32_t timeout_ms;   /* from --timeout, or 0 */
    bool waits_for_daemon; /* until the timeout, if it is not running yet */
};

/* What the daemon says of one key, to this caller. */
struct remote_key {
    bool retiring;  /* it has left the daemon's folders, and answers only for a while yet */
    bool uncovered; /* the config leaves it to root and the daemon's user */
    bool may_sign;
    bool may_decrypt;
    bool may_premaster;
    struct keyref_pss pss;
};

/* The value of a --timeout, in milliseconds. Exits with EXIT_USAGE on a bad one. */
uint32_t parse_timeout(const char *text);

/* Exits with EXIT_USAGE unless references can record this socket, which may be NULL. */
void require_recordable_socket(const char *socket);

/* A PUBLIC argument. */
[[nodiscard]] bool reference_read(struct keyref *ref, const char *path);
[[nodiscard]] bool reference_from_key(struct keyref *ref, const EVP_PKEY *key, const char *socket);
void key_id_text(const struct batchrsa_key_id *id, char text[ID_TEXT_BYTES]);

/*
 * Prints the error that a call of `client` has just returned, and what to do about it. `name` is
 * the file or the step concerned.
 */
void remote_explain_request(const char *name, const batchrsa_client *client,
                            enum batchrsa_error error);

/* The same for a request that only root and the daemon's user may make. */
void remote_explain_operator(const char *name, const batchrsa_client *client,
                             enum batchrsa_error error);

/* The same for an error that the command has found itself, such as in a list of keys. */
void remote_explain_key(const char *name, const char *socket, const struct batchrsa_key_id *key,
                        const char *operation, enum batchrsa_error error);

/* NULL on failure. */
[[nodiscard]] batchrsa_client *remote_open(const struct remote *remote, const char *name,
                                           const char *socket);

/* Sets the request's key. *size becomes that of the output. */
[[nodiscard]] bool remote_call(const struct remote *remote, const char *name,
                               const struct keyref *ref, struct batchrsa_request *request,
                               uint8_t output[BATCHRSA_MAX_OUTPUT], size_t *size);

/* Prints nothing. Only root and the daemon's user learn whether others' keys are loaded. */
[[nodiscard]] enum batchrsa_error remote_find_key(batchrsa_client *client, const struct keyref *ref,
                                                  struct remote_key *key);

/* For an operator's request: no daemon of this host would refuse root. */
bool remote_is_key_server(enum batchrsa_error error);

#endif
