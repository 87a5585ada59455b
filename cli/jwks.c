/* batchrsa jwks: prints the daemon's public keys as a JWK Set (RFC 7517). */
#include <stdlib.h>
#include <string.h>

#include <jansson.h>

#include "cli/cli.h"
#include "cli/remote.h"
#include "formats/jwk.h"

/*
 * Verifiers tie a "kid" to the one algorithm in its entry. The Go and Python clients therefore give
 * PS256 tokens a separate "kid", so that one set serves both RS256 and PS256.
 */
#define PS256_SUFFIX ".PS256"

#define ALGORITHM_NAMES "RS256, RS384, RS512, PS256, PS384, PS512, ES256, ES384, EdDSA or Ed25519"

static const char help[] =
    "Usage: batchrsa jwks [OPTION]... > jwks.json\n"
    "Print the public keys that this user may sign with, as a JWK Set. Each key's \"kid\" is its\n"
    "RFC 7638 thumbprint, and its \"alg\" is RS256, ES256, ES384 or EdDSA. An RSA key is listed\n"
    "again for PS256, with \"" PS256_SUFFIX "\" appended to the \"kid\".\n"
    "\n"
    "  --family PUBLIC   only the family of this certificate, public key or key reference;\n"
    "                    repeat it for more\n"
    "  --alg ALG         list the keys for this algorithm instead:\n"
    "                    " ALGORITHM_NAMES "\n"
    "  --socket PATH     default: $BATCHRSA_SOCKET, what the first key reference records, or\n"
    "                    " BATCHRSA_DEFAULT_SOCKET "\n"
    "  --timeout TIME    how long to wait for the daemon (default 5s)\n";

enum {
    MAX_FAMILIES = 16,
    ALGORITHM_COUNT = 10,
};

/* In order of preference: a key's default is the first algorithm that it allows. */
static const struct algorithm {
    const char *name;
    enum batchrsa_key_type type;
    const struct hash *pss_hash; /* NULL unless it is PSS */
} algorithms[ALGORITHM_COUNT] = {
    {"RS256", BATCHRSA_KEY_RSA, NULL},     {"PS256", BATCHRSA_KEY_RSA, HASH(SHA256)},
    {"RS384", BATCHRSA_KEY_RSA, NULL},     {"PS384", BATCHRSA_KEY_RSA, HASH(SHA384)},
    {"RS512", BATCHRSA_KEY_RSA, NULL},     {"PS512", BATCHRSA_KEY_RSA, HASH(SHA512)},
    {"ES256", BATCHRSA_KEY_P256, NULL},    {"ES384", BATCHRSA_KEY_P384, NULL},
    {"EdDSA", BATCHRSA_KEY_ED25519, NULL}, {"Ed25519", BATCHRSA_KEY_ED25519, NULL},
};
static const struct algorithm *const ps256 = &algorithms[1];

struct named_family {
    const char *path;
    struct keyref member;
    size_t index; /* in the daemon's list */
};

struct settings {
    struct remote remote;
    const struct algorithm *algorithm; /* or NULL */
    struct named_family families[MAX_FAMILIES];
    size_t family_count;
};

static bool allows(const struct batchrsa_key *key, const struct algorithm *algorithm)
{
    return key->type == algorithm->type &&
           (algorithm->pss_hash != NULL ? jwk_allows_pss(key, algorithm->pss_hash)
                                        : !key->pss_only);
}

/* Returns whether `key` allows `algorithm` and --alg does not exclude it. */
static bool is_selected(const struct settings *settings, const struct batchrsa_key *key,
                        const struct algorithm *algorithm)
{
    return (settings->algorithm == NULL || settings->algorithm == algorithm) &&
           allows(key, algorithm);
}

/* Returns the "alg" of the entry whose "kid" is the thumbprint, or NULL if there is no entry. */
static const struct algorithm *select_algorithm(const struct settings *settings,
                                                const struct batchrsa_key *key)
{
    for (size_t i = 0; i < ALGORITHM_COUNT; i++) {
        if (is_selected(settings, key, &algorithms[i])) {
            return &algorithms[i];
        }
    }
    return NULL;
}

[[nodiscard]] static bool add_entry(json_t *list, const struct batchrsa_key *key,
                                    const char *suffix, const struct algorithm *algorithm)
{
    char text[JWK_CANONICAL_BYTES];
    json_t *entry = json_loads(jwk_canonical(key, text), 0, NULL);
    json_t *members = json_pack("{s:s+, s:s, s:s}", "kid", key->thumbprint, suffix, "use", "sig",
                                "alg", algorithm->name);
    bool is_complete = json_object_update_new(entry, members) == 0;
    return json_array_append_new(list, entry) == 0 && is_complete;
}

[[nodiscard]] static bool add_key(json_t *list, const struct settings *settings,
                                  const struct batchrsa_key *key)
{
    const struct algorithm *algorithm = select_algorithm(settings, key);
    if (algorithm == NULL) {
        return true;
    }
    return add_entry(list, key, "", algorithm) &&
           (!is_selected(settings, key, ps256) || add_entry(list, key, PS256_SUFFIX, ps256));
}

static bool is_wanted(const struct settings *settings, const struct batchrsa_key *key)
{
    bool named = settings->family_count == 0;
    for (size_t i = 0; i < settings->family_count; i++) {
        named |= settings->families[i].index == key->family;
    }
    return named && (key->uses & BATCHRSA_USE_SIGN) != 0;
}

static int print_set(const struct settings *settings, const batchrsa_keys *keys)
{
    json_t *list = json_array();
    bool ok = true;
    for (size_t i = 0; ok && i < batchrsa_keys_count(keys); i++) {
        const struct batchrsa_key *key = batchrsa_keys_at(keys, i);
        if (is_wanted(settings, key)) {
            ok = add_key(list, settings, key);
        }
    }
    /* An empty set, once published, would make every token invalid. */
    if (ok && json_array_size(list) == 0) {
        json_decref(list);
        return cli_fail("the daemon has no key that this user may sign such tokens with");
    }
    json_t *set = json_pack("{so}", "keys", list);
    ok = ok && json_dumpf(set, stdout, JSON_INDENT(2)) == 0 && putchar('\n') != EOF;
    json_decref(set);
    return ok ? EXIT_SUCCESS : cli_fail("cannot write the key set");
}

static bool find_families(struct settings *settings, const batchrsa_keys *keys, const char *socket)
{
    for (size_t i = 0; i < settings->family_count; i++) {
        struct named_family *family = &settings->families[i];
        const struct batchrsa_key *key = batchrsa_keys_find(keys, &family->member.id);
        if (key == NULL || (key->uses & BATCHRSA_USE_SIGN) == 0) {
            remote_explain_key(family->path, socket, &family->member.id, "sign",
                               key == NULL ? BATCHRSA_ERROR_KEY_NOT_LOADED
                                           : BATCHRSA_ERROR_REFUSED);
            return false;
        }
        if (select_algorithm(settings, key) == NULL) {
            cli_warn("%s: %s out %s", family->path,
                     key->pss_only ? "the limits of this RSA-PSS key rule"
                                   : "the type of this key rules",
                     settings->algorithm != NULL ? settings->algorithm->name
                                                 : "PS256, PS384 and PS512");
            return false;
        }
        family->index = key->family;
    }
    return true;
}

static int list_and_print(struct settings *settings)
{
    static const char subject[] = "no key set";
    const char *socket = keyref_socket(&settings->families[0].member, settings->remote.socket);
    batchrsa_client *client = remote_open(&settings->remote, subject, socket);
    if (client == NULL) {
        return EXIT_FAILURE;
    }
    batchrsa_keys *keys = NULL;
    enum batchrsa_error error = batchrsa_select_keys(client, NULL, 0, &keys);
    if (error != BATCHRSA_OK) {
        remote_explain_request(subject, client, error);
    }
    batchrsa_close(client);
    if (error != BATCHRSA_OK) {
        return EXIT_FAILURE;
    }
    int status = find_families(settings, keys, socket) ? print_set(settings, keys) : EXIT_FAILURE;
    batchrsa_keys_free(keys);
    return status;
}

static bool add_family(struct settings *settings, const char *path)
{
    if (settings->family_count == MAX_FAMILIES) {
        cli_bad_usage("--family may be given at most %d times", MAX_FAMILIES);
    }
    struct named_family *family = &settings->families[settings->family_count++];
    family->path = path;
    return reference_read(&family->member, path);
}

static const struct algorithm *parse_algorithm(const char *text)
{
    for (size_t i = 0; i < ALGORITHM_COUNT; i++) {
        if (strcmp(text, algorithms[i].name) == 0) {
            return &algorithms[i];
        }
    }
    cli_bad_usage("--alg takes " ALGORITHM_NAMES ", not '%s'", text);
}

int cli_jwks(int argc, char **argv)
{
    static const struct option options[] = {
        {"family", required_argument, NULL, 'f'},
        {"alg", required_argument, NULL, 'a'},
        {"socket", required_argument, NULL, 's'},
        {"timeout", required_argument, NULL, 't'},
        {0},
    };
    struct settings settings = {0};
    for (int option; (option = cli_option(argc, argv, options, help)) != -1;) {
        if (option == 'f') {
            if (!add_family(&settings, optarg)) {
                return EXIT_FAILURE;
            }
        } else if (option == 'a') {
            settings.algorithm = parse_algorithm(optarg);
        } else if (option == 's') {
            settings.remote.socket = optarg;
        } else {
            settings.remote.timeout_ms = parse_timeout(optarg);
        }
    }
    cli_no_operands(argc, argv);
    return list_and_print(&settings);
}
