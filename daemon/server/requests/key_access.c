#include "server/requests/key_access.h"

#include <sys/param.h>

#include "common/hex.h"
#include "keyring/permissions.h"
#include "server/state.h"

static constexpr int SHORT_ID_DIGITS = 12;

void key_access_log_denial(struct connection *connection, const char *action, const char *path)
{
    log_limited(&loop_of(connection)->denial_log, "not permitted: %s%s%s, by %s", action,
                path != NULL ? " with " : "", path != NULL ? path : "",
                PEER_LABEL(&connection->peer));
}

unsigned key_access_get_permissions(const struct connection *connection,
                                    const struct keyring_key *key)
{
    return permissions_get(server_of(connection)->keyring, key, &connection->peer);
}

bool key_access_sees_all(const struct connection *connection)
{
    return connection->peer.is_operator ||
           peer_is_user(&connection->peer, server_of(connection)->config->monitor_user);
}

/* It goes by the rules and not by the keys, so it tells nothing of those. */
static bool is_named_by_no_rule(struct connection *connection)
{
    const struct server *server = server_of(connection);
    if (connection->judged_at != server->generation) {
        connection->judged_at = server->generation;
        connection->has_no_rule =
            policy_get_all_grants(server->keyring->policy, &connection->peer) == 0;
    }
    return connection->has_no_rule;
}

/* Only for an operator does the result depend on `is_loaded`. */
static void set_access_error(struct connection *connection, const char *key_id, bool is_loaded,
                             struct request_error *error)
{
    const struct peer *peer = &connection->peer;
    if (peer->is_operator && is_loaded) {
        request_error_set(error, ERROR_CODE(NOT_PERMITTED),
                          "the daemon's config does not permit this user to use key %.*s",
                          SHORT_ID_DIGITS, key_id);
    } else if (!peer->is_operator && is_named_by_no_rule(connection)) {
        request_error_set(error, ERROR_CODE(NOT_PERMITTED), "%s",
                          peer->is_remote ? "the key server's config grants this client no key"
                                          : "the daemon's config grants this user no key");
    } else {
        bool may_be_hidden =
            !peer->is_operator && policy_has_rules(server_of(connection)->keyring->policy);
        request_error_set(error, ERROR_CODE(UNKNOWN_KEY), "key %.*s is not %s", SHORT_ID_DIGITS,
                          key_id,
                          peer->is_remote ? "on the key server, or is not for this client"
                          : may_be_hidden ? "loaded, or is not for this user"
                                          : "loaded");
    }
}

const struct keyring_key *key_access_find(struct connection *connection, ProtobufCBinaryData id,
                                          const char *action, struct request_error *error)
{
    const struct keyring_key *entry =
        id.len == KEY_ID_BYTES ? keyring_find(server_of(connection)->keyring, id.data) : nullptr;
    if (entry != nullptr && key_access_get_permissions(connection, entry) != 0) {
        return entry;
    }
    char key_id[2 * KEY_ID_BYTES + 1];
    hex_encode(key_id, id.data, MIN(id.len, KEY_ID_BYTES));
    if (entry != nullptr) {
        key_access_log_denial(connection, action, entry->origin->path);
    } else {
        log_limited(&loop_of(connection)->unknown_key_log, "not loaded: %s with key %s, by %s",
                    action, key_id, PEER_LABEL(&connection->peer));
    }
    set_access_error(connection, key_id, entry != nullptr, error);
    return nullptr;
}
