#include "cli/private_key.h"

#include <string.h>
#include <sys/prctl.h>

#include <openssl/evp.h>

#include "cli/cli.h"

void forbid_core_files(void)
{
    prctl(PR_SET_DUMPABLE, 0);
}

EVP_PKEY *private_key_read(const char *path, const struct key_types *types,
                           const char *passphrase_file)
{
    struct key_decoder *decoder = key_decoder_new(types, passphrase_file);
    if (decoder == NULL) {
        cli_warn("out of memory");
        return NULL;
    }
    struct key_file file;
    key_file_decode(decoder, path, &file);
    key_decoder_free(decoder);
    const struct key_settings any_size = {.allow_small_keys = true};
    struct key *checked =
        file.count == 1 ? algorithm_load(file.keys[0], path, &any_size, file.cause) : NULL;
    EVP_PKEY *key = NULL;
    if (checked != NULL && EVP_PKEY_up_ref(file.keys[0])) {
        key = file.keys[0];
    } else {
        cli_warn("%s: %s", path, file.count > 1 ? "holds more than one key" : file.cause);
    }
    key_release(checked);
    key_file_clear(&file);
    return key;
}
