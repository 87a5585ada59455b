/* batchrsa remove: deletes imported keys. */
#include <stdlib.h>

#include "cli/cli.h"
#include "cli/keystore/keystore.h"
#include "common/units.h"

static const char help[] =
    "Usage: batchrsa remove [OPTION]... NAME|ID...\n"
    "Undo an import: delete the daemon's copy of a key, and NAME.ref if it names that key. The\n"
    "original stays. Give a name or an ID from batchrsa keys, a prefix of the ID with at least 6\n"
    "digits, or NAME-PREFIX. An argument that matches several keys is rejected. So is a key that\n"
    "was used recently or may have been, and one that another reference names.\n"
    "\n"
    "  --force           remove recently used keys too, even with no daemon running\n"
    "  --idle TIME       how long a key must have been unused (default 24h)\n"
    "  --keys-dir DIR    the daemon's key directory (default " DEFAULT_KEY_DIRECTORY ")\n"
    "  --refs-dir DIR    where import's references are (default " DEFAULT_REFERENCE_DIRECTORY ")\n"
    "  --sites-dir DIR   and the certbot hook's (default " DEFAULT_SITE_DIRECTORY ")\n"
    "  --socket PATH     default: $BATCHRSA_SOCKET, or " BATCHRSA_DEFAULT_SOCKET "\n"
    "  --timeout TIME    for the daemon's reload (default 60s)\n";

static void parse_options(int argc, char **argv, struct keystore_options *store_options,
                          struct delete_options *delete_options)
{
    static const struct option options[] = {
        {"force", no_argument, NULL, 'f'},           {"idle", required_argument, NULL, 'i'},
        {"keys-dir", required_argument, NULL, 'k'},  {"refs-dir", required_argument, NULL, 'r'},
        {"sites-dir", required_argument, NULL, 'S'}, {"socket", required_argument, NULL, 's'},
        {"timeout", required_argument, NULL, 't'},   {0},
    };
    for (int option; (option = cli_option(argc, argv, options, help)) != -1;) {
        if (option == 'f') {
            delete_options->force = true;
        } else if (option == 'i') {
            delete_options->min_idle_ns = cli_duration("--idle", optarg);
        } else if (option == 'k') {
            store_options->key_directory = optarg;
        } else if (option == 'r') {
            store_options->reference_directory = optarg;
        } else if (option == 'S') {
            store_options->site_directory = optarg;
        } else if (option == 's') {
            store_options->remote.socket = optarg;
        } else {
            store_options->remote.timeout_ms = parse_timeout(optarg);
        }
    }
    if (optind == argc) {
        cli_bad_usage("give at least one name or ID, as batchrsa keys lists it");
    }
}

int cli_remove(int argc, char **argv)
{
    struct keystore_options store_options = {.key_directory = DEFAULT_KEY_DIRECTORY,
                                             .reference_directory = DEFAULT_REFERENCE_DIRECTORY,
                                             .site_directory = DEFAULT_SITE_DIRECTORY,
                                             .remote = {.timeout_ms = 60 * 1000}};
    struct delete_options delete_options = {.min_idle_ns = SECOND * 60 * 60 * 24};
    parse_options(argc, argv, &store_options, &delete_options);
    struct keystore *store = keystore_open(&store_options);
    bool ok = store != NULL &&
              keystore_delete_keys(store, argv + optind, (size_t)(argc - optind), &delete_options);
    keystore_close(store);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
