/* batchrsa keygen: makes a family, or grows one around a key. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include <openssl/core_names.h>

#include "cli/cli.h"
#include "cli/files.h"
#include "cli/keystore/keystore.h"
#include "cli/private_key.h"
#include "cli/remote.h"
#include "cli/x509.h"
#include "keys/family.h"
#include "rsa/cooperative/split.h"
#include "rsa/key/generate.h"

static const char help[] =
    "Usage: batchrsa keygen --out DIR --name HOST [OPTION]...\n"
    "Make a family: RSA keys with one modulus and different public exponents.\n"
    "For each exponent it writes DIR/private/e65537.key, and in DIR/public a certificate\n"
    "request (.csr) and a key reference (.ref). It overwrites nothing.\n"
    "\n"
    "  --out DIR               where to write\n"
    "  --name HOST             a host name or IP address; repeat it for more\n"
    "  --bits N                the size of the modulus, 2048 to 8192 (default 2048)\n"
    "  --primes N              its number of primes (default 2)\n"
    "  --count N               keys in the family, 1 to 64 (default 8)\n"
    "  --min-exponent E        where the exponents start (default 65537)\n"
    "  --self-signed           write certificates (.crt) too\n"
    "  --client-aided          experimental: one key, with a .split file, for cooperating clients\n"
    "  --days N                how long those last (default 365)\n"
    "  --from KEY              use this key's modulus, and the key itself as a member;\n"
    "                          members that DIR has already are kept\n"
    "  --passphrase-file FILE  encrypt the family with this passphrase, which also opens KEY\n"
    "  --decrypt               write the family of an encrypted KEY unencrypted\n"
    "  --socket PATH           the daemon's socket, to record in the references\n"
    "  --allow-small-keys      permit 512 to 2047 bits\n";

enum {
    USUAL_EXPONENT = 65537,
    USUAL_COUNT = 8,
    STEM_BYTES = 32,
};

struct settings {
    const char *out;
    const char *from;
    const char *passphrase_file;
    const char *socket;
    struct names names;
    unsigned bits;
    unsigned primes;
    size_t count;
    uint32_t min_exponent;
    int days;
    bool self_signed;
    bool allow_small_keys;
    bool shape_given;
    bool decrypt;
    bool client_aided;
    struct split split; /* these two are made if it is client-aided */
    X509_EXTENSION *shares;
};

enum file_kind {
    KEY,
    SPLIT,
    REQUEST,
    REFERENCE,
    CERTIFICATE,
    FILE_KINDS,
};

static void take_option(struct settings *settings, int option)
{
    switch (option) {
    case 'o':
        settings->out = optarg;
        break;
    case 'n':
        names_add(&settings->names, optarg);
        break;
    case 'b':
        settings->bits = cli_number("--bits", optarg, KEY_FLOOR_BITS, KEY_MAX_BITS);
        settings->shape_given = true;
        break;
    case 'p':
        settings->primes = cli_number("--primes", optarg, 2, KEY_MAX_PRIMES);
        settings->shape_given = true;
        break;
    case 'c':
        settings->count = cli_number("--count", optarg, 1, FAMILY_MAX_BATCHABLE);
        break;
    case 'e':
        settings->min_exponent = cli_number("--min-exponent", optarg, 3, GENERATE_MAX_EXPONENT);
        break;
    case 'S':
        settings->self_signed = true;
        break;
    case 'A':
        settings->client_aided = true;
        break;
    case 'd':
        settings->days = (int)cli_number("--days", optarg, 1, 36500);
        break;
    case 'f':
        settings->from = optarg;
        break;
    case 'P':
        settings->passphrase_file = optarg;
        break;
    case 'D':
        settings->decrypt = true;
        break;
    case 's':
        settings->socket = optarg;
        break;
    default:
        settings->allow_small_keys = true;
    }
}

static void parse(int argc, char **argv, struct settings *settings)
{
    static const struct option options[] = {
        {"out", required_argument, NULL, 'o'},
        {"name", required_argument, NULL, 'n'},
        {"bits", required_argument, NULL, 'b'},
        {"primes", required_argument, NULL, 'p'},
        {"count", required_argument, NULL, 'c'},
        {"min-exponent", required_argument, NULL, 'e'},
        {"self-signed", no_argument, NULL, 'S'},
        {"client-aided", no_argument, NULL, 'A'},
        {"days", required_argument, NULL, 'd'},
        {"from", required_argument, NULL, 'f'},
        {"passphrase-file", required_argument, NULL, 'P'},
        {"decrypt", no_argument, NULL, 'D'},
        {"socket", required_argument, NULL, 's'},
        {"allow-small-keys", no_argument, NULL, 'a'},
        {0},
    };
    for (int option; (option = cli_option(argc, argv, options, help)) != -1;) {
        take_option(settings, option);
    }
    cli_no_operands(argc, argv);
    if (settings->out == NULL || settings->out[0] == '\0' || settings->names.count == 0) {
        cli_bad_usage("--out and --name are required");
    }
    if (settings->from != NULL && settings->shape_given) {
        cli_bad_usage("with --from, the key decides --bits and --primes");
    }
    if (settings->client_aided &&
        (settings->from != NULL || settings->count > 1 || settings->primes != 2)) {
        cli_bad_usage("a client-aided key has a modulus of its own, of two primes");
    }
    if (settings->client_aided && settings->passphrase_file != NULL) {
        cli_bad_usage("a client-aided key cannot be encrypted: its .split file gives it away");
    }
    if (settings->count == 0) {
        settings->count = settings->client_aided ? 1 : USUAL_COUNT;
    }
    if (settings->bits < KEY_MIN_BITS && !settings->allow_small_keys) {
        cli_bad_usage("fewer than %d bits is not safe, and needs --allow-small-keys", KEY_MIN_BITS);
    }
    if (settings->primes > generate_max_primes(settings->bits)) {
        cli_bad_usage("a modulus of %u bits may have at most %u primes", settings->bits,
                      generate_max_primes(settings->bits));
    }
}

static bool grow(struct settings *settings, EVP_PKEY **keys)
{
    char split_path[PATH_MAX];
    if (split_find(settings->from, split_path)) {
        cli_warn("%s is client-aided, as %s shows, and must keep its modulus to itself",
                 settings->from, split_path);
        return false;
    }
    keys[0] = private_key_read(settings->from, &rsa_types, settings->passphrase_file);
    if (keys[0] == NULL) {
        return false;
    }
    if (EVP_PKEY_get_bits(keys[0]) < KEY_MIN_BITS && !settings->allow_small_keys) {
        cli_warn("%s: fewer than %d bits needs --allow-small-keys", settings->from, KEY_MIN_BITS);
        return false;
    }
    if (!generate_siblings(keys[0], settings->min_exponent, settings->count - 1, keys + 1)) {
        cli_warn("%s: OpenSSL could not derive keys from it", settings->from);
        return false;
    }
    return true;
}

static bool make_aided_key(struct settings *settings, EVP_PKEY **key)
{
    *key = split_generate(settings->bits, settings->min_exponent, &settings->split);
    settings->shares = *key != NULL ? split_extension(&settings->split) : NULL;
    return settings->shares != NULL;
}

static bool make_keys(struct settings *settings, EVP_PKEY **keys)
{
    if (settings->from != NULL) {
        return grow(settings, keys);
    }
    bool made = settings->client_aided
                    ? make_aided_key(settings, keys)
                    : generate_family(settings->bits, settings->primes, settings->min_exponent,
                                      settings->count, keys);
    if (!made) {
        cli_warn("OpenSSL could not generate the keys");
    }
    return made;
}

/* Such as "e65537". An exponent too long for a name is cut short. */
static void get_stem(const EVP_PKEY *key, char stem[STEM_BYTES])
{
    BIGNUM *exponent = NULL;
    EVP_PKEY_get_bn_param(key, OSSL_PKEY_PARAM_RSA_E, &exponent);
    char *digits = exponent != NULL ? BN_bn2dec(exponent) : NULL;
    snprintf(stem, STEM_BYTES, "e%s", digits != NULL ? digits : "");
    OPENSSL_free(digits);
    BN_free(exponent);
}

static bool get_path(const struct settings *settings, const EVP_PKEY *key, enum file_kind kind,
                     char path[PATH_MAX])
{
    static const char *const endings[FILE_KINDS] = {"key", "split", "csr", "ref", "crt"};
    char stem[STEM_BYTES];
    get_stem(key, stem);
    return path_format(path, "%s/%s/%s.%s", settings->out, kind <= SPLIT ? "private" : "public",
                       stem, endings[kind]);
}

static bool holds_key(const char *path, const EVP_PKEY *key, const char *passphrase_file)
{
    EVP_PKEY *found = private_key_read(path, &rsa_types, passphrase_file);
    bool same = found != NULL && EVP_PKEY_eq(found, key) == 1;
    EVP_PKEY_free(found);
    return same;
}

/* A member's files may be there already only if its key is, and is this very key. */
static bool has_room(const struct settings *settings, const EVP_PKEY *key)
{
    for (enum file_kind kind = KEY; kind < FILE_KINDS; kind++) {
        char path[PATH_MAX];
        if (!get_path(settings, key, kind, path)) {
            return false;
        }
        if (!path_exists(path)) {
            continue;
        }
        if (kind == KEY && settings->from != NULL &&
            holds_key(path, key, settings->passphrase_file)) {
            return true;
        }
        cli_warn("%s exists, and nothing is overwritten. Choose another --out, or complete the "
                 "family there with --from and one of its keys",
                 path);
        return false;
    }
    return true;
}

/* Any member gives the key away, so none may lie in the clear if the key does not. */
static bool encrypts(const struct settings *settings)
{
    return settings->passphrase_file != NULL && !settings->decrypt;
}

static bool write_file(struct keystore *store, const struct settings *settings, EVP_PKEY *key,
                       enum file_kind kind, const char *path)
{
    if (kind == KEY) {
        return keystore_create_key_file(store, path, key,
                                        encrypts(settings) ? settings->passphrase_file : NULL);
    }
    if (kind == SPLIT) {
        return !settings->client_aided || keystore_create_split_file(store, path, &settings->split);
    }
    if (kind == REFERENCE) {
        struct keyref ref;
        return reference_from_key(&ref, key, settings->socket) &&
               keystore_create_reference_file(store, path, &ref);
    }
    if (kind == REQUEST) {
        X509_REQ *request = request_new(key, &settings->names, settings->shares, true);
        bool ok = request != NULL && file_write_request(path, request, false);
        X509_REQ_free(request);
        return ok;
    }
    char stem[STEM_BYTES];
    get_stem(key, stem);
    X509 *certificate =
        self_signed_new(key, &settings->names, settings->shares, stem, settings->days);
    bool ok = certificate != NULL && file_write_certificate(path, certificate);
    X509_free(certificate);
    return ok;
}

/* The key comes first, so that whatever an interruption leaves can be completed with --from. */
static bool write_member(struct keystore *store, const struct settings *settings, EVP_PKEY *key)
{
    enum file_kind last = settings->self_signed ? CERTIFICATE : REFERENCE;
    for (enum file_kind kind = KEY; kind <= last; kind++) {
        char path[PATH_MAX];
        if (!get_path(settings, key, kind, path) ||
            (!path_exists(path) && !write_file(store, settings, key, kind, path))) {
            return false;
        }
    }
    return true;
}

static bool write_members(struct keystore *store, const struct settings *settings, EVP_PKEY **keys)
{
    for (size_t i = 0; i < settings->count; i++) {
        if (!has_room(settings, keys[i])) {
            return false;
        }
    }
    /* Writing is quick, so signals are deferred until the family is complete. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    char path[PATH_MAX];
    bool ok = path_format(path, "%s/public", settings->out) && folder_make(path, 0755);
    for (size_t i = 0; ok && i < settings->count; i++) {
        ok = write_member(store, settings, keys[i]);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    return ok;
}

static bool write_family(const struct settings *settings, EVP_PKEY **keys)
{
    char key_directory[PATH_MAX];
    if (!path_format(key_directory, "%s/private", settings->out) ||
        !folder_make(key_directory, 0700)) {
        return false;
    }
    struct keystore *store =
        keystore_open(&(struct keystore_options){.key_directory = key_directory});
    bool ok = store != NULL && write_members(store, settings, keys);
    keystore_close(store);
    return ok;
}

static void summarise(const struct settings *settings, EVP_PKEY **keys)
{
    printf("RSA-%d keys in %s/private:", EVP_PKEY_get_bits(keys[0]), settings->out);
    for (size_t i = 0; i < settings->count; i++) {
        char stem[STEM_BYTES];
        get_stem(keys[i], stem);
        printf(" %s", stem);
    }
    printf("\nTheir %s and references are in %s/public.\n",
           settings->self_signed ? "certificates, requests" : "requests", settings->out);
    if (settings->count > 1) {
        puts("Guard every one of the keys: each gives away the whole family.");
    }
    if (settings->client_aided) {
        puts("Guard the .split file as you do the key, and keep the two together.");
        cli_warn(
            "warning: client-aided RSA is experimental, and has less assurance than plain RSA");
    }
    if (settings->min_exponent < USUAL_EXPONENT) {
        cli_warn("warning: exponents below 65537 let signatures be forged for lax verifiers. "
                 "FIPS 186-5 forbids them, and so do many CAs");
    }
    if (encrypts(settings)) {
        puts("The new keys are encrypted, so the daemon needs the same passphrase-file.");
    }
}

int cli_keygen(int argc, char **argv)
{
    struct settings settings = {
        .bits = KEY_MIN_BITS, .primes = 2, .min_exponent = USUAL_EXPONENT, .days = 365};
    parse(argc, argv, &settings);
    require_recordable_socket(settings.socket);
    forbid_core_files();
    EVP_PKEY *keys[FAMILY_MAX_BATCHABLE] = {0};
    bool ok = make_keys(&settings, keys) && write_family(&settings, keys);
    if (ok) {
        summarise(&settings, keys);
    }
    for (size_t i = 0; i < settings.count; i++) {
        EVP_PKEY_free(keys[i]);
    }
    split_clear(&settings.split);
    X509_EXTENSION_free(settings.shares);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
