#include "cli/remote.h"

#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "common/hex.h"
#include "common/units.h"
#include "completion.h"

uint32_t parse_timeout(const char *text)
{
    uint64_t milliseconds = cli_duration("--timeout", text) / MILLISECOND;
    if (milliseconds == 0 || milliseconds > UINT32_MAX) {
        cli_bad_usage("--timeout must be from 1ms to 1000h");
    }
    return (uint32_t)milliseconds;
}

void require_recordable_socket(const char *socket)
{
    struct keyref ref;
    if (!keyref_set_socket(&ref, socket)) {
        cli_bad_usage("the socket's full path must have 1 to %d bytes", KEYREF_SOCKET_BYTES - 1);
    }
}

bool reference_read(struct keyref *ref, const char *path)
{
    char error[KEYREF_ERROR_BYTES];
    if (!keyref_read_public(ref, path, error)) {
        cli_warn("%s", error);
        return false;
    }
    return true;
}

bool reference_from_key(struct keyref *ref, const EVP_PKEY *key, const char *socket)
{
    if (!keyref_from_pkey(ref, key) || !keyref_set_socket(ref, socket)) {
        cli_warn("cannot make a key reference");
        return false;
    }
    return true;
}

void key_id_text(const struct batchrsa_key_id *id, char text[ID_TEXT_BYTES])
{
    hex_encode(text, id->bytes, sizeof id->bytes);
}

/* Prints the library's `message`, and what the user can do about `error`. */
static void report_error(const char *name, const char *message, enum batchrsa_error error)
{
    const struct passwd *account = getpwuid(geteuid());
    const char *user = account != NULL ? account->pw_name : "this user";
    switch (error) {
    case BATCHRSA_ERROR_NO_DAEMON:
        cli_warn("%s: %s. Start batchrsad, or HAProxy if the keys are on key servers, or give "
                 "another --socket",
                 name, message);
        break;
    case BATCHRSA_ERROR_NO_KEY_SERVER:
        cli_warn("%s: %s. This host's HAProxy logs why each is down", name, message);
        break;
    case BATCHRSA_ERROR_NO_PERMISSION:
        cli_warn("%s: %s. Run the server as %s with the socket's group, which check takes as "
                 "--group. Do not add a shared user to that group: all its programs would get "
                 "the keys",
                 name, message, user);
        break;
    case BATCHRSA_ERROR_REFUSED:
        cli_warn("%s: no permission for %s: %s", name, user, message);
        break;
    case BATCHRSA_ERROR_KEY_NOT_LOADED:
        cli_warn("%s: %s. Add it with batchrsa import, or see what batchrsa reload reports%s", name,
                 message,
                 geteuid() == 0 ? "" : ". check --user shows whether it is only for other users");
        break;
    case BATCHRSA_ERROR_SMALL_EXPONENT:
        cli_warn("%s: %s. OAEP is safe with any exponent", name, message);
        break;
    case BATCHRSA_ERROR_DECRYPTION:
        cli_warn("%s: %s. Are the key, --hash and --label those of the sender?", name, message);
        break;
    default:
        cli_warn("%s: %s", name, message);
    }
}

void remote_explain_request(const char *name, const batchrsa_client *client,
                            enum batchrsa_error error)
{
    const char *detail = batchrsa_error_detail(client);
    report_error(name, detail[0] != '\0' ? detail : batchrsa_strerror(error), error);
}

void remote_explain_key(const char *name, const char *socket, const struct batchrsa_key_id *key,
                        const char *operation, enum batchrsa_error error)
{
    char message[ERROR_MESSAGE_SIZE];
    error_format_message(message, error, summarize_operation(operation, key), socket, "");
    report_error(name, message, error);
}

batchrsa_client *remote_open(const struct remote *remote, const char *name, const char *socket)
{
    batchrsa_client *client = NULL;
    enum batchrsa_error error = batchrsa_open(socket, &client);
    if (error != BATCHRSA_OK) {
        char message[ERROR_MESSAGE_SIZE];
        cli_warn("%s: %s", name, error_format_open_failure(message, error, socket));
        return NULL;
    }
    batchrsa_set_option(client, BATCHRSA_OPTION_FAIL_FAST, !remote->waits_for_daemon);
    if (remote->timeout_ms != 0) {
        batchrsa_set_option(client, BATCHRSA_OPTION_TIMEOUT_MS, remote->timeout_ms);
    }
    return client;
}

bool remote_is_key_server(enum batchrsa_error error)
{
    return error == BATCHRSA_ERROR_REFUSED && geteuid() == 0;
}

void remote_explain_operator(const char *name, const batchrsa_client *client,
                             enum batchrsa_error error)
{
    if (remote_is_key_server(error)) {
        cli_warn("%s: %s leads to key servers. Run this on each of those", name,
                 batchrsa_socket_path(client));
    } else if (error == BATCHRSA_ERROR_REFUSED || error == BATCHRSA_ERROR_NO_PERMISSION) {
        cli_warn("%s: no permission at %s: this is for root and the daemon's own user", name,
                 batchrsa_socket_path(client));
    } else if (error == BATCHRSA_ERROR_UNSUPPORTED) {
        cli_warn("%s: the daemon at %s is older than this command. Restart it", name,
                 batchrsa_socket_path(client));
    } else {
        remote_explain_request(name, client, error);
    }
}

bool remote_call(const struct remote *remote, const char *name, const struct keyref *ref,
                 struct batchrsa_request *request, uint8_t output[BATCHRSA_MAX_OUTPUT],
                 size_t *size)
{
    const char *socket = keyref_socket(ref, remote->socket);
    batchrsa_client *client = remote_open(remote, name, socket);
    if (client == NULL) {
        return false;
    }
    request->key = ref->id;
    *size = BATCHRSA_MAX_OUTPUT;
    enum batchrsa_error error = batchrsa_call(client, request, output, size);
    if (error != BATCHRSA_OK) {
        remote_explain_request(name, client, error);
    }
    batchrsa_close(client);
    return error == BATCHRSA_OK;
}

enum batchrsa_error remote_find_key(batchrsa_client *client, const struct keyref *ref,
                                    struct remote_key *key)
{
    *key = (struct remote_key){0};
    batchrsa_keys *keys = NULL;
    enum batchrsa_error error =
        batchrsa_select_keys(client, &ref->id, BATCHRSA_SELECT_RETIRING, &keys);
    if (error != BATCHRSA_OK) {
        return error;
    }
    const struct batchrsa_key *found = batchrsa_keys_find(keys, &ref->id);
    if (found != NULL) {
        *key = (struct remote_key){
            .retiring = found->retiring,
            .uncovered = found->uncovered,
            .may_sign = (found->uses & BATCHRSA_USE_SIGN) != 0,
            .may_decrypt = (found->uses & BATCHRSA_USE_DECRYPT) != 0,
            .may_premaster = (found->uses & BATCHRSA_USE_PREMASTER) != 0,
            .pss = {found->pss_only, found->pss_hash, found->pss_mgf1_hash,
                    (int)found->pss_min_salt_length},
        };
    }
    batchrsa_keys_free(keys);
    return found != NULL ? BATCHRSA_OK
                         : client_set_error(client, BATCHRSA_ERROR_KEY_NOT_LOADED,
                                            summarize_operation("lookup", &ref->id), "%s", "");
}
