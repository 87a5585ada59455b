/* The keys as one caller sees them. It learns nothing of those that it may not use. */
#ifndef SERVER_REQUESTS_KEY_ACCESS_H
#define SERVER_REQUESTS_KEY_ACCESS_H

#include "keyring/keyring.h"
#include "keys/request_error.h"
#include "server/connections/connection.h"

/* `path` is the key's, or NULL. */
void key_access_log_denial(struct connection *connection, const char *action, const char *path);

/* Returns the MAY_ bits of the operations that the caller may perform with the key. */
unsigned key_access_get_permissions(const struct connection *connection,
                                    const struct keyring_key *key);

/* Root, the daemon's user and the monitor see the status of every family. */
bool key_access_sees_all(const struct connection *connection);

/*
 * Finds a key for which the caller has some permission. Otherwise it logs the true cause, with
 * `action`, and sets an error that is the same whether the key is loaded or not.
 */
[[nodiscard]] const struct keyring_key *key_access_find(struct connection *connection,
                                                        ProtobufCBinaryData id, const char *action,
                                                        struct request_error *error);

#endif
