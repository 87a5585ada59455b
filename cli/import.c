/* batchrsa import: finds the keys in files and directories, and adds them to the keystore. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "algorithm.h"
#include "cli/cli.h"
#include "cli/files.h"
#include "cli/key_name.h"
#include "cli/keystore/keystore.h"
#include "cli/private_key.h"
#include "rsa/cooperative/split.h"

static const char help[] =
    "Usage: batchrsa import [OPTION]... KEY_OR_DIRECTORY...\n"
    "Copy private keys to the running daemon, and write a reference for each. The originals stay\n"
    "as they are. It takes RSA, ECDSA (P-256, P-384) and Ed25519. Other types of key are skipped,\n"
    "and so are the old keys in certbot's directory.\n"
    "\n"
    "  --keys-dir DIR          the daemon's key directory (default " DEFAULT_KEY_DIRECTORY ")\n"
    "  --refs-dir DIR          where NAME.ref goes (default " DEFAULT_REFERENCE_DIRECTORY ")\n"
    "  --name NAME             for one key file. The default is the file's name, or for a\n"
    "                          privkey.pem its directory's\n"
    "  --replace               overwrite a reference that names another key\n"
    "  --passphrase-file FILE  decrypts encrypted keys. All keys are stored encrypted with it,\n"
    "                          so the daemon needs the passphrase too\n"
    "  --decrypt               store keys unencrypted\n"
    "  --allow-small-keys      permit 512 to 2047 bits\n"
    "  --offline               do not contact the daemon: it loads them at its next start\n"
    "  --socket PATH           default: $BATCHRSA_SOCKET, or " BATCHRSA_DEFAULT_SOCKET "\n"
    "  --timeout TIME          for the daemon's reload (default 60s)\n";

struct import_command {
    struct keystore_options store_options;
    struct import_options import_options;
    const char *name;
    struct key_reader reader;
    struct key_decoder *decoder;
    struct key_import *import;
    bool in_directory; /* the argument being read is a directory */
    bool added_any;
    bool failed;
};

static void apply_option(struct import_command *command, int option)
{
    switch (option) {
    case 'k':
        command->store_options.key_directory = optarg;
        break;
    case 'r':
        command->store_options.reference_directory = optarg;
        break;
    case 'n':
        command->name = optarg;
        break;
    case 'R':
        command->import_options.replace = true;
        break;
    case 'P':
        command->import_options.passphrase_file = command->reader.passphrase_file = optarg;
        break;
    case 'D':
        command->import_options.decrypt = true;
        break;
    case 'a':
        command->reader.settings.allow_small_keys = true;
        break;
    case 'o':
        command->import_options.offline = true;
        break;
    case 's':
        command->store_options.remote.socket = optarg;
        break;
    default:
        command->store_options.remote.timeout_ms = parse_timeout(optarg);
    }
}

static bool is_directory(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static void parse_options(int argc, char **argv, struct import_command *command)
{
    static const struct option options[] = {
        {"keys-dir", required_argument, NULL, 'k'},
        {"refs-dir", required_argument, NULL, 'r'},
        {"name", required_argument, NULL, 'n'},
        {"replace", no_argument, NULL, 'R'},
        {"passphrase-file", required_argument, NULL, 'P'},
        {"decrypt", no_argument, NULL, 'D'},
        {"allow-small-keys", no_argument, NULL, 'a'},
        {"offline", no_argument, NULL, 'o'},
        {"socket", required_argument, NULL, 's'},
        {"timeout", required_argument, NULL, 't'},
        {0},
    };
    for (int option; (option = cli_option(argc, argv, options, help)) != -1;) {
        apply_option(command, option);
    }
    if (optind == argc) {
        cli_bad_usage("give at least one key file or directory");
    }
    const char *name = command->name;
    if (name != NULL && (argc - optind > 1 || is_directory(argv[optind]))) {
        cli_bad_usage("--name is for one key file");
    }
    if (name != NULL && (name[0] == '\0' || name[0] == '.' || strchr(name, '/') != NULL)) {
        cli_bad_usage("--name must be a file name, and not start with a dot");
    }
    require_recordable_socket(command->store_options.remote.socket);
}

/* The file has passed the daemon's own checks. A second key in it is NAME-2, and so on. */
[[nodiscard]] static bool add_file(struct import_command *command, const char *path)
{
    struct key_file file;
    key_file_decode(command->decoder, path, &file);
    char name[PATH_MAX];
    bool ok = command->name != NULL ? path_format(name, "%s", command->name)
                                    : key_name_from_path(path, name);
    if (file.count == 0) {
        cli_warn("%s: %s", path, file.cause);
        ok = false;
    }
    for (size_t i = 0; ok && i < file.count; i++) {
        char numbered_name[PATH_MAX];
        const struct import_request request = {.name = i == 0 ? name : numbered_name,
                                               .key = file.keys[i],
                                               .ciphertext = file.encrypted[i],
                                               .source_path = path};
        ok = path_format(numbered_name, "%s-%zu", name, i + 1) &&
             keystore_add_key(command->import, &request) != NULL;
        command->added_any |= ok;
    }
    key_file_clear(&file);
    return ok;
}

static bool is_excluded(const struct import_command *command, const char *path)
{
    return command->in_directory && key_is_certbot_history(path);
}

static void report_unused_file(void *context, enum key_verdict result, const char *path,
                               const char *error_message)
{
    struct import_command *command = context;
    const char *suffix = strrchr(path, '.');
    if (result == KEY_SKIPPED && suffix != NULL && strcmp(suffix, SPLIT_ENDING) == 0) {
        return; /* it is copied with its key */
    }
    if (is_excluded(command, path)) {
        return;
    }
    command->failed |= result == KEY_REFUSED;
    cli_warn("%s%s: %s", result != KEY_REFUSED ? "skipped " : "", path, error_message);
}

static void add_argument(struct import_command *command, const char *argument)
{
    struct key_list list = {};
    command->in_directory = is_directory(argument);
    keys_read(&command->reader, argument, &list);
    for (size_t i = 0; i < list.count; i++) {
        const char *path = list.keys[i]->path;
        if (i > 0 && strcmp(path, list.keys[i - 1]->path) == 0) {
            continue;
        }
        if (is_excluded(command, path)) {
            cli_warn("skipped %s: it is certbot's history, and live/ has the keys in use", path);
        } else {
            command->failed |= !add_file(command, path);
        }
    }
    key_list_clear(&list);
}

[[nodiscard]] static bool import_arguments(struct import_command *command, char *const *arguments)
{
    command->decoder = cli_need(key_decoder_new(&algorithm_types, command->reader.passphrase_file));
    for (size_t i = 0; arguments[i] != NULL; i++) {
        add_argument(command, arguments[i]);
    }
    key_decoder_free(command->decoder);
    if (!command->added_any) {
        cli_warn("no key was imported");
        return false;
    }
    return keystore_commit_import(command->import) && !command->failed;
}

int cli_import(int argc, char **argv)
{
    struct import_command command = {
        .store_options = {.key_directory = DEFAULT_KEY_DIRECTORY,
                          .reference_directory = DEFAULT_REFERENCE_DIRECTORY,
                          .remote = {.timeout_ms = 60 * 1000}},
        .reader = {.types = &algorithm_types,
                   .load = algorithm_load,
                   .skip_other_files = true,
                   .report = report_unused_file,
                   .context = &command},
    };
    parse_options(argc, argv, &command);
    forbid_core_files();
    struct keystore *store = keystore_open(&command.store_options);
    command.import = store != NULL ? keystore_begin_import(store, &command.import_options) : NULL;
    bool ok = command.import != NULL && import_arguments(&command, argv + optind);
    keystore_free_import(command.import);
    keystore_close(store);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
