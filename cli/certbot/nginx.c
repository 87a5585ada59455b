#include "cli/certbot/nginx.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <openssl/bio.h>

#include "cli/certbot/filesystem.h"
#include "cli/certbot/process.h"
#include "cli/certbot/string_list.h"
#include "cli/cli.h"
#include "cli/files.h"

#define WHITESPACE " \t\r\n"

/* An nginx that was built from source, as PREFIX/sbin/nginx, reads PREFIX/conf/nginx.conf. */
static char *find_default_config(void)
{
    char *search_path = cli_text("%s", get_setting("PATH", ""));
    char *remainder = search_path;
    char *executable = nullptr;
    for (const char *directory; executable == nullptr && (directory = strsep(&remainder, ":"));) {
        char *candidate = cli_text("%s/nginx", directory);
        executable = access(candidate, X_OK) == 0 ? realpath(candidate, nullptr) : nullptr;
        free(candidate);
    }
    free(search_path);
    if (executable != nullptr) {
        *strrchr(executable, '/') = '\0';
        char *path = cli_text("%s/../conf/nginx.conf", executable);
        free(executable);
        if (path_exists(path)) {
            return path;
        }
        free(path);
    }
    return cli_text("/etc/nginx/nginx.conf");
}

/* Appends the words of the next directive to `words`, and returns the text after it. */
static const char *parse_directive(const char *cursor, struct string_list *words)
{
    for (;;) {
        cursor += strspn(cursor, WHITESPACE);
        if (*cursor == '\0') {
            return cursor;
        }
        if (strchr(";{}", *cursor) != nullptr) {
            return cursor + 1;
        }
        if (*cursor == '#') {
            cursor = strchrnul(cursor, '\n');
            continue;
        }
        const char quote[] = {*cursor, '\0'};
        bool quoted = *cursor == '"' || *cursor == '\'';
        const char *start = cursor + quoted;
        const char *delimiters = quoted ? quote : WHITESPACE ";{";
        for (cursor = start; strchr(delimiters, *cursor) == nullptr; cursor++) {
            cursor += cursor[0] == '\\' && cursor[1] != '\0';
        }
        string_list_append(words, cli_need(strndup(start, cursor - start)));
        cursor += quoted && *cursor != '\0';
    }
}

/* `nginx -T` would print nothing while the config names a site file that is not yet written. */
static void read_user_directive(const char *path, struct string_list *words)
{
    BIO *file = path_exists(path) ? read_file(path) : nullptr;
    if (file == nullptr) {
        return;
    }
    append_bytes(file, "", 1);
    const char *cursor = nullptr;
    BIO_get_mem_data(file, &cursor);
    while (*cursor != '\0') {
        cursor = parse_directive(cursor, words);
        if (words->count >= 2 && strcmp(words->items[0], "user") == 0) {
            break;
        }
        string_list_clear(words);
    }
    BIO_free(file);
}

struct nginx_account get_nginx_account(void)
{
    char *default_config = find_default_config();
    struct string_list words = {};
    read_user_directive(get_setting("BATCHRSA_NGINX_CONF", default_config), &words);
    const char *user =
        get_setting("BATCHRSA_NGINX_USER", words.count > 1 ? words.items[1] : "www-data");
    const char *group =
        get_setting("BATCHRSA_NGINX_GROUP", words.count > 2 ? words.items[2] : nullptr);
    struct nginx_account account = {.user = cli_text("%s", user),
                                    .group = group != nullptr ? cli_text("%s", group) : nullptr};
    string_list_clear(&words);
    free(default_config);
    return account;
}

bool test_nginx_config(bool quiet)
{
    return run_program((const char *[]){"nginx", "-t", "-q", nullptr}, quiet);
}

bool reload_nginx(void)
{
    return run_program((const char *[]){"nginx", "-s", "reload", nullptr}, false);
}
