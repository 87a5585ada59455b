#include "cli/certbot/lineage.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/cli.h"

#define CERTBOT_LOCK_FORMAT "%s/.certbot.lock"

enum {
    LOCK_TIMEOUT_SECONDS = 30 * 60, /* `certbot renew` sleeps up to 8 minutes with the lock held */
};

/* Returns an absolute path without "." or "..". Links stay, since the last name is the site's. */
static char *normalize_path(const char *path)
{
    char *working_directory = path[0] == '/' ? cli_text("/") : getcwd(nullptr, 0);
    if (working_directory == nullptr) {
        exit(cli_fail("cannot get the working directory: %s", strerror(errno)));
    }
    char *joined = cli_text("%s/%s", working_directory, path);
    char *result = cli_text("%s", joined);
    char *end = result;
    *end = '\0';
    char *remainder = joined;
    for (const char *component; (component = strsep(&remainder, "/")) != nullptr;) {
        if (strcmp(component, "..") == 0) {
            end = end > result ? strrchr(result, '/') : result;
            *end = '\0';
        } else if (component[0] != '\0' && strcmp(component, ".") != 0) {
            end = stpcpy(stpcpy(end, "/"), component);
        }
    }
    free(joined);
    free(working_directory);
    return result;
}

static bool is_site_name(const char *name)
{
    for (const char *cursor = name; *cursor != '\0'; cursor++) {
        if (iscntrl((unsigned char)*cursor)) {
            return false;
        }
    }
    return name[0] != '\0' && name[0] != '.';
}

bool lineage_init(struct lineage *lineage, const char *path)
{
    *lineage = (struct lineage){};
    char *directory = normalize_path(path);
    const char *name = directory[0] != '\0' ? strrchr(directory, '/') + 1 : "";
    if (path[0] == '\0' || !is_site_name(name)) {
        cli_warn("'%s' is not a lineage: its name is empty, starts with a dot or has a control "
                 "character",
                 path);
        free(directory);
        return false;
    }
    char *scratch = cli_text("%s", directory);
    char *config_directory = cli_text("%s", dirname(dirname(scratch)));
    free(scratch);
    char *state_directory = cli_text("%s/batchrsa/%s", config_directory, name);
    *lineage = (struct lineage){
        .name = cli_text("%s", name),
        .directory = directory,
        .key_path = cli_text("%s/privkey.pem", directory),
        .chain_path = cli_text("%s/fullchain.pem", directory),
        .config_directory = config_directory,
        .renewal_path = cli_text("%s/renewal/%s.conf", config_directory, name),
        .state_directory = state_directory,
        .current_path = cli_text("%s/current.pem", state_directory),
        .bits_path = cli_text("%s/bits", state_directory),
        .last_run_path = cli_text("%s/last-run", state_directory),
        .post_hook_path = cli_text("%s/post-hook-pending", state_directory),
        .request_directory = cli_text("%s/request", state_directory),
    };
    return true;
}

void lineage_clear(struct lineage *lineage)
{
    free(lineage->name);
    free(lineage->directory);
    free(lineage->key_path);
    free(lineage->chain_path);
    free(lineage->config_directory);
    free(lineage->renewal_path);
    free(lineage->state_directory);
    free(lineage->current_path);
    free(lineage->bits_path);
    free(lineage->last_run_path);
    free(lineage->post_hook_path);
    free(lineage->request_directory);
    *lineage = (struct lineage){};
}

bool is_in_live_directory(const struct lineage *lineage)
{
    char *parent = cli_need(
        strndup(lineage->directory, strlen(lineage->directory) - strlen(lineage->name) - 1));
    bool is_live = strcmp(basename(parent), "live") == 0;
    free(parent);
    return is_live;
}

/* In a sticky directory, other users can add entries but cannot replace ours. */
static bool is_protected(const char *path, bool allow_sticky)
{
    struct stat entry;
    struct stat target;
    return lstat(path, &entry) == 0 && (entry.st_uid == 0 || entry.st_uid == geteuid()) &&
           stat(path, &target) == 0 && (target.st_uid == 0 || target.st_uid == geteuid()) &&
           ((target.st_mode & (S_IWGRP | S_IWOTH)) == 0 ||
            (allow_sticky && (target.st_mode & S_ISVTX) != 0));
}

bool check_config_directory_owner(const struct lineage *lineage)
{
    const char *directory = lineage->config_directory;
    bool ok = true;
    for (const char *end = directory; ok && *end != '\0';) {
        end = strchrnul(end + 1, '/');
        char *prefix = cli_need(strndup(directory, end - directory));
        ok = is_protected(prefix, *end != '\0');
        if (!ok) {
            cli_warn("%s: not renewed: %s is writable by another user, who could add certbot hooks",
                     lineage->name, prefix);
        }
        free(prefix);
    }
    return ok;
}

/* The holder unlinks the file before it unlocks it, so a lock on an unlinked file is void. */
static int try_lock(const char *path)
{
    int descriptor = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (descriptor < 0) {
        return -1;
    }
    struct stat status;
    int error = EAGAIN;
    if (lockf(descriptor, F_TLOCK, 0) != 0 || fstat(descriptor, &status) != 0) {
        error = errno == EACCES ? EAGAIN : errno;
    } else if (status.st_nlink > 0) {
        return descriptor;
    }
    close(descriptor);
    errno = error;
    return -1;
}

int lock_certbot(const struct lineage *lineage)
{
    char *path = cli_text(CERTBOT_LOCK_FORMAT, lineage->config_directory);
    int descriptor = try_lock(path);
    for (int elapsed = 0; descriptor < 0 && errno == EAGAIN && elapsed < LOCK_TIMEOUT_SECONDS;
         elapsed++) {
        if (elapsed == 0 && isatty(STDERR_FILENO)) {
            cli_warn("waiting for a running certbot to release %s", path);
        }
        sleep(1);
        descriptor = try_lock(path);
    }
    if (descriptor < 0) {
        cli_warn("cannot lock %s: %s", path,
                 errno == EAGAIN ? "certbot is still running" : strerror(errno));
    }
    free(path);
    return descriptor;
}

void unlock_certbot(const struct lineage *lineage, int descriptor)
{
    char *path = cli_text(CERTBOT_LOCK_FORMAT, lineage->config_directory);
    unlink(path);
    free(path);
    close(descriptor);
}
