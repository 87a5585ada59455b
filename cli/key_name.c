#include "cli/key_name.h"

#include <errno.h>
#include <fnmatch.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/cli.h"
#include "cli/files.h"
#include "cli/keystore/filename.h"

static bool name_in_folder(const char *path, char *folder, char name[PATH_MAX])
{
    const char *slash = strrchr(path, '/');
    const char *file = slash != NULL ? slash + 1 : path;
    file += file[0] == '.';
    const char *dot = strrchr(file, '.');
    int length = (int)(dot != NULL ? (size_t)(dot - file) : strlen(file));
    bool is_member = file[0] == 'e' && file + 1 + strspn(file + 1, "0123456789") == dot;
    bool ok = false;
    if (strncmp(file, "privkey", strlen("privkey")) == 0) {
        ok = path_format(name, "%s", basename(folder));
    } else if (is_member && strcmp(basename(folder), "private") == 0) {
        ok = path_format(name, "%s-%.*s", basename(dirname(folder)), length, file);
    } else {
        ok = path_format(name, "%.*s", length, file);
    }
    /* The daemon passes over names that start with a dot. */
    if (name[0] == '.' || name[0] == '/') {
        name[0] = '_';
    }
    return ok;
}

bool key_name_from_path(const char *path, char name[PATH_MAX])
{
    char copy[PATH_MAX];
    char folder[PATH_MAX];
    if (!path_format(copy, "%s", path)) {
        return false;
    }
    if (realpath(dirname(copy), folder) == NULL) {
        cli_warn("%s: %s", path, strerror(errno));
        return false;
    }
    return name_in_folder(path, folder, name);
}

char *key_name_in_daemon(const char *path)
{
    const char *slash = strrchr(path, '/');
    struct batchrsa_key_id id;
    enum key_part part = KEY_PART_KEY;
    char *imported = parse_key_filename(slash != NULL ? slash + 1 : path, &id, &part);
    if (imported != NULL) {
        return imported;
    }
    char *copy = cli_text("%s", path);
    char name[PATH_MAX];
    bool named = name_in_folder(path, dirname(copy), name);
    free(copy);
    return cli_text("%s", named ? name : path);
}

static bool stat_under(const char *folder, const char *path, struct stat *status)
{
    char whole[PATH_MAX];
    return snprintf(whole, sizeof whole, "%s/%s", folder, path) < PATH_MAX &&
           stat(whole, status) == 0;
}

static bool is_superseded(const char *path, const char *folder, const char *site)
{
    char link[PATH_MAX];
    snprintf(link, sizeof link, "../../live/%.*s/privkey.pem", NAME_MAX, site);
    struct stat live;
    struct stat file;
    if (!stat_under(folder, link, &live)) {
        return stat_under(folder, "../../live", &live);
    }
    return stat(path, &file) != 0 || file.st_dev != live.st_dev || file.st_ino != live.st_ino;
}

bool key_is_certbot_history(const char *path)
{
    char copy[PATH_MAX];
    char folder[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    if (realpath(dirname(copy), folder) == NULL) {
        return false;
    }
    const char *slash = strrchr(path, '/');
    const char *file = slash != NULL ? slash + 1 : path;
    struct stat live;
    if (fnmatch("[0-9]*_key-certbot.pem", file, 0) == 0) {
        return stat_under(folder, "../live", &live);
    }
    snprintf(copy, sizeof copy, "%s", folder);
    return fnmatch("*[0-9].pem", file, 0) == 0 && strcmp(basename(dirname(copy)), "archive") == 0 &&
           is_superseded(path, folder, strrchr(folder, '/') + 1);
}
