#include "cli/keystore/filename.h"

#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/remote.h"
#include "rsa/cooperative/split.h"

static const char *const suffixes[KEY_PART_COUNT] = {
    [KEY_PART_PENDING] = ".new",
    [KEY_PART_KEY] = KEY_SUFFIX,
    [KEY_PART_SPLIT] = SPLIT_ENDING,
    [KEY_PART_MARKER] = ".hook",
};

char *format_key_filename(const char *name, const struct batchrsa_key_id *id, enum key_part part)
{
    char id_text[ID_TEXT_BYTES];
    key_id_text(id, id_text);
    return cli_text("%s%s-%s%s", part == KEY_PART_MARKER ? "." : "", name, id_text, suffixes[part]);
}

char *parse_key_filename(const char *filename, struct batchrsa_key_id *id, enum key_part *part)
{
    bool is_hidden = filename[0] == '.';
    const char *name = filename + is_hidden;
    const char *dash = strrchr(name, '-');
    if (dash == NULL || dash == name || strspn(dash + 1, "0123456789abcdef") != 2 * sizeof *id) {
        return NULL;
    }
    const char *suffix = dash + 1 + 2 * sizeof *id;
    *part = 0;
    while (*part < KEY_PART_COUNT && strcmp(suffix, suffixes[*part]) != 0) {
        ++*part;
    }
    if (*part == KEY_PART_COUNT || is_hidden != (*part == KEY_PART_MARKER)) {
        return NULL;
    }
    for (size_t i = 0; i < sizeof *id; i++) {
        const char digits[] = {dash[1 + 2 * i], dash[2 + 2 * i], '\0'};
        id->bytes[i] = (uint8_t)strtoul(digits, NULL, 16);
    }
    return cli_text("%.*s", (int)(dash - name), name);
}
