/* batchrsa keyref: prints the reference to a key. */
#include <stdio.h>
#include <stdlib.h>

#include <openssl/bio.h>

#include "cli/cli.h"
#include "cli/remote.h"

static const char help[] =
    "Usage: batchrsa keyref [OPTION]... PUBLIC > key.ref\n"
    "Print a key reference: a file that holds no secret, and that OpenSSL programs load in\n"
    "place of a private key. PUBLIC is a certificate, a public key or a key reference.\n"
    "\n"
    "  --socket PATH   the daemon's socket, to record in it; default: $BATCHRSA_SOCKET, or\n"
    "                  " BATCHRSA_DEFAULT_SOCKET "\n"
    "  --id            print only the key's id, the SHA-256 of its public key\n";

int cli_keyref(int argc, char **argv)
{
    static const struct option options[] = {
        {"socket", required_argument, NULL, 's'},
        {"id", no_argument, NULL, 'i'},
        {0},
    };
    const char *socket = NULL;
    bool id_only = false;
    for (int option; (option = cli_option(argc, argv, options, help)) != -1;) {
        if (option == 's') {
            socket = optarg;
        } else {
            id_only = true;
        }
    }
    if (argc - optind != 1) {
        cli_bad_usage("give one certificate, public key or key reference");
    }
    require_recordable_socket(socket);
    struct keyref ref;
    if (!reference_read(&ref, argv[optind])) {
        return EXIT_FAILURE;
    }
    if (id_only) {
        char id[ID_TEXT_BYTES];
        key_id_text(&ref.id, id);
        puts(id);
        return EXIT_SUCCESS;
    }
    BIO *out = BIO_new_fp(stdout, BIO_NOCLOSE);
    bool ok = out != NULL && keyref_set_socket(&ref, socket) && keyref_write_pem(&ref, out);
    BIO_free(out);
    return ok ? EXIT_SUCCESS : cli_fail("cannot write the reference");
}
