/* The names of the files that belong to an imported key. */
#ifndef CLI_KEYSTORE_FILENAME_H
#define CLI_KEYSTORE_FILENAME_H

#include "batchrsa.h"

#define KEY_SUFFIX ".key"
#define REFERENCE_SUFFIX ".ref"

/* In the order of deletion. */
enum key_part {
    KEY_PART_PENDING, /* NAME-ID.new: replaces the key file once the daemon has decrypted it */
    KEY_PART_KEY,     /* NAME-ID.key */
    KEY_PART_SPLIT,   /* NAME-ID.split, for a client-aided key */
    KEY_PART_MARKER,  /* .NAME-ID.hook, empty: the certbot hook created the key file */
    KEY_PART_COUNT,
};

/* The caller frees the result. */
char *format_key_filename(const char *name, const struct batchrsa_key_id *id, enum key_part part);

/* Returns NAME, which the caller frees, or NULL if `filename` has none of the forms above. */
[[nodiscard]] char *parse_key_filename(const char *filename, struct batchrsa_key_id *id,
                                       enum key_part *part);

#endif
