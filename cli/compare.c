/* batchrsa compare: whether several daemons give this caller the same keys. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <openssl/sha.h>

#include "cli/cli.h"
#include "cli/remote.h"
#include "cli/status_json.h"
#include "common/hex.h"

static const char help[] =
    "Usage: batchrsa compare [--timeout TIME] SOCKET SOCKET...\n"
    "Tells whether the key servers behind these sockets hold the same keys for this caller, and\n"
    "allow the same uses. Prints each difference. Exits with 0 only if all answer and agree.\n"
    "\n"
    "  --timeout TIME  how long to wait for each answer (5s)\n";

struct key_server {
    const char *socket;
    batchrsa_keys *keys;
    json_t *files; /* by the id of their family */
};

/* A retiring key is about to go, so it counts as missing. */
static bool ask(struct key_server *server, const struct remote *remote)
{
    batchrsa_client *client = remote_open(remote, server->socket, server->socket);
    if (client == NULL) {
        return false;
    }
    json_t *status = NULL;
    enum batchrsa_error error = batchrsa_select_keys(client, NULL, 0, &server->keys);
    if (error == BATCHRSA_OK) {
        error = status_fetch(client, &status);
    }
    if (error != BATCHRSA_OK) {
        remote_explain_request("not compared", client, error);
    }
    batchrsa_close(client);
    if (error != BATCHRSA_OK) {
        batchrsa_keys_free(server->keys);
        return false;
    }
    server->files = json_object();
    const json_t *families = json_object_get(status, "families");
    for (size_t i = 0; i < json_array_size(families); i++) {
        const json_t *family = json_array_get(families, i);
        json_object_set(server->files, status_text(family, "id"), json_object_get(family, "name"));
    }
    json_decref(status);
    return true;
}

static void print_key(const struct key_server *holder, const struct batchrsa_key *key)
{
    uint8_t family[BATCHRSA_KEY_ID_SIZE];
    memcpy(family, key->id.bytes, sizeof family);
    if (key->type == BATCHRSA_KEY_RSA) {
        SHA256(key->modulus, key->modulus_size, family);
    }
    char text[ID_TEXT_BYTES];
    key_id_text(&key->id, text);
    printf("key %.16s", text);
    hex_encode(text, family, BATCHRSA_KEY_ID_SIZE);
    printf(", of the family of %s", status_text(holder->files, text));
}

/* Of the keys that `holder` is the first to have. Returns how many it printed. */
static size_t print_differences(const struct key_server *servers, size_t count, size_t holder)
{
    size_t differences = 0;
    for (size_t i = 0; i < batchrsa_keys_count(servers[holder].keys); i++) {
        const struct batchrsa_key *key = batchrsa_keys_at(servers[holder].keys, i);
        bool seen = false;
        for (size_t earlier = 0; earlier < holder; earlier++) {
            seen |= batchrsa_keys_find(servers[earlier].keys, &key->id) != NULL;
        }
        for (size_t other = 0; !seen && other < count; other++) {
            const struct batchrsa_key *same = batchrsa_keys_find(servers[other].keys, &key->id);
            if (same == NULL || same->uses != key->uses || same->pss_only != key->pss_only) {
                printf("%s: %s ", servers[other].socket,
                       same == NULL ? "lacks" : "allows other uses of");
                print_key(&servers[holder], key);
                printf(" on %s\n", servers[holder].socket);
                differences++;
            }
        }
    }
    return differences;
}

static bool agree(const struct key_server *servers, size_t count)
{
    size_t differences = 0;
    for (size_t holder = 0; holder < count; holder++) {
        differences += print_differences(servers, count, holder);
    }
    if (differences == 0 && count > 0 && batchrsa_keys_count(servers[0].keys) == 0) {
        cli_warn("no key server has a key for this caller");
        return false;
    }
    return differences == 0;
}

int cli_compare(int argc, char **argv)
{
    static const struct option options[] = {{"timeout", required_argument, NULL, 't'}, {0}};
    struct remote remote = {0};
    while (cli_option(argc, argv, options, help) != -1) {
        remote.timeout_ms = parse_timeout(optarg);
    }
    size_t count = (size_t)(argc - optind);
    if (count < 2) {
        cli_bad_usage("give at least two sockets");
    }
    struct key_server *servers = calloc(count, sizeof *servers);
    if (servers == NULL) {
        return cli_fail("out of memory");
    }
    size_t answered = 0;
    for (int i = optind; i < argc; i++) {
        servers[answered] = (struct key_server){.socket = argv[i]};
        answered += ask(&servers[answered], &remote);
    }
    bool same = agree(servers, answered) && answered == count;
    if (same) {
        size_t keys = batchrsa_keys_count(servers[0].keys);
        printf("All %zu key servers hold the same %zu key%s.\n", count, keys, keys == 1 ? "" : "s");
    }
    for (size_t i = 0; i < answered; i++) {
        batchrsa_keys_free(servers[i].keys);
        json_decref(servers[i].files);
    }
    free(servers);
    return same ? EXIT_SUCCESS : EXIT_FAILURE;
}
