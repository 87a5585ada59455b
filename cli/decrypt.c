/* batchrsa decrypt: has the daemon decrypt standard input, or files. */
#include <stdlib.h>

#include <openssl/crypto.h>

#include "cli/bulk.h"
#include "cli/cli.h"
#include "cli/private_key.h"

static const char help[] =
    "Usage: batchrsa decrypt --key PUBLIC --padding oaep|pkcs1 [OPTION]... FILE...\n"
    "   or: batchrsa decrypt --key PUBLIC --padding oaep|pkcs1 [OPTION]... < ciphertext\n"
    "Decrypt with an RSA key that the daemon holds. Each FILE gets a FILE.dec, for its owner\n"
    "alone. The plaintext of standard input goes to standard output.\n"
    "\n"
    "  --padding NAME       oaep, or pkcs1 for PKCS #1 v1.5. With pkcs1 a bad ciphertext is no\n"
    "                       error: it gives bytes that look random\n"
    "  --label HEX          for oaep\n" OPERATION_HELP;

enum {
    MAX_LABEL_BYTES = 8192,
};

int cli_decrypt(int argc, char **argv)
{
    static const struct option options[] = {
        OPERATION_OPTIONS,
        {"label", required_argument, NULL, 'l'},
        {0},
    };
    uint8_t label[MAX_LABEL_BYTES];
    struct operation operation = {.request = BATCHRSA_REQUEST_INIT, .ending = ".dec", .mode = 0600};
    struct batchrsa_request *request = &operation.request;
    request->label = label;
    for (int option; (option = cli_option(argc, argv, options, help)) != -1;) {
        if (option != 'l') {
            operation_take_option(&operation, option);
        } else if (!OPENSSL_hexstr2buf_ex(label, sizeof label, &request->label_size, optarg, ':')) {
            cli_bad_usage("--label takes up to %d bytes in hexadecimal", MAX_LABEL_BYTES);
        }
    }
    if (!operation_read_key(&operation)) {
        return EXIT_FAILURE;
    }
    if (operation.ref.type->id != BATCHRSA_KEY_RSA) {
        return cli_fail("%s: only RSA keys decrypt", operation.key_path);
    }
    bool pkcs1 = operation_is_pkcs1(&operation, "oaep");
    if (pkcs1 && (request->label_size > 0 || request->mgf1_hash != BATCHRSA_HASH_UNSET)) {
        cli_bad_usage("--label and --mgf1-hash are only for --padding oaep");
    }
    request->operation = pkcs1 ? BATCHRSA_DECRYPT_PKCS1 : BATCHRSA_DECRYPT_OAEP;
    forbid_core_files();
    operation.input_name = "a ciphertext for this key";
    operation.input_size = operation.ref.modulus_size;
    return bulk_run(&operation, argc, argv);
}
