/* Derives the name of a key from the path of its file. */
#ifndef CLI_KEY_NAME_H
#define CLI_KEY_NAME_H

#include <limits.h>

/*
 * live/example.com/privkey.pem is "example.com", fleet/private/e3.key is "fleet-e3", and any other
 * file gives its own name without the ending. A failure has said why.
 */
[[nodiscard]] bool key_name_from_path(const char *path, char name[PATH_MAX]);

/* What to call the key in a file of the daemon's, imported or not. The caller frees it. */
char *key_name_in_daemon(const char *path);

/*
 * True for a file that certbot keeps for the record, in archive/NAME/ or keys/ beside its live/.
 * A key that live/ links to is not one of those.
 */
bool key_is_certbot_history(const char *path);

#endif
