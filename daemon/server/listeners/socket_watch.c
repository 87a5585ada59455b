#include "server/listeners/socket_watch.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "common/log.h"

enum {
    SHOWN_PATH_BYTES = 256,
};

/* Who may pass a folder, or connect to a socket. */
struct gate {
    uid_t uid;
    gid_t gid;
    bool owner;
    bool group;
    bool others;
};

static struct gate gate_of(const struct stat *file)
{
    bool is_folder = S_ISDIR(file->st_mode);
    return (struct gate){
        .uid = file->st_uid,
        .gid = file->st_gid,
        .owner = (file->st_mode & (is_folder ? S_IXUSR : S_IWUSR)) != 0,
        .group = (file->st_mode & (is_folder ? S_IXGRP : S_IWGRP)) != 0,
        .others = (file->st_mode & (is_folder ? S_IXOTH : S_IWOTH)) != 0,
    };
}

/* Root and the daemon's user can read the key files, so they are not whom the socket is for. */
static bool owner_is_caller(const struct gate *gate)
{
    return gate->owner && gate->uid != 0 && gate->uid != geteuid();
}

static bool group_is_caller(const struct gate *gate)
{
    return gate->group && gate->gid != 0;
}

static bool admits_a_caller(const struct gate *gate)
{
    return gate->others || group_is_caller(gate) || owner_is_caller(gate);
}

/* Whom of the socket's callers this file stops, or NULL. */
static const char *shut_out_by(const char *path, const struct stat *file, const struct gate *socket)
{
    struct gate gate = gate_of(file);
    /* With an ACL the group's bits are its mask, and its entries may name anyone. */
    if (gate.group && getxattr(path, "system.posix_acl_access", NULL, 0) > 0) {
        return NULL;
    }
    if (!admits_a_caller(&gate)) {
        return "all but root and the daemon's user";
    }
    if (socket->others) {
        /* A socket that is open to all leaves the choice of callers to its folder. */
        return S_ISDIR(file->st_mode) || gate.others ? NULL : "users that it was made for";
    }
    if (group_is_caller(socket) && !(gate.gid == socket->gid ? gate.group : gate.others)) {
        return "the group that the socket was made for";
    }
    if (owner_is_caller(socket) &&
        !(gate.uid == socket->uid ? gate.owner : gate.group || gate.others)) {
        return "the user that the socket was made for";
    }
    return NULL;
}

/* True if text has been written. */
static bool judge(const char *path, const struct gate *socket, char text[SOCKET_PROBLEM_BYTES])
{
    char shown[SHOWN_PATH_BYTES];
    log_escape(shown, sizeof shown, path);
    struct stat file;
    if (stat(path, &file) != 0) {
        /* A folder that keeps the daemon out has been judged itself. */
        return errno == ENOENT && snprintf(text, SOCKET_PROBLEM_BYTES, "%s is gone", shown) > 0;
    }
    const char *who = shut_out_by(path, &file, socket);
    return who != NULL &&
           snprintf(text, SOCKET_PROBLEM_BYTES, "%s (mode %04o, uid %u, gid %u) shuts out %s",
                    shown, file.st_mode & ALLPERMS, file.st_uid, file.st_gid, who) > 0;
}

void socket_watch_start(struct socket_watch *watch, int socket)
{
    struct sockaddr_un address = {0};
    socklen_t size = sizeof address - 1; /* the path stays terminated */
    if (getsockname(socket, (struct sockaddr *)&address, &size) != 0 ||
        realpath(address.sun_path, watch->path) == NULL ||
        stat(watch->path, &watch->intended) != 0) {
        watch->path[0] = '\0';
    }
}

bool socket_watch_problem(const struct socket_watch *watch, char text[SOCKET_PROBLEM_BYTES])
{
    if (watch->path[0] == '\0') {
        return false;
    }
    struct gate socket = gate_of(&watch->intended);
    char folder[PATH_MAX];
    for (const char *end = watch->path; (end = strchr(end + 1, '/')) != NULL;) {
        snprintf(folder, sizeof folder, "%.*s", (int)(end - watch->path), watch->path);
        if (judge(folder, &socket, text)) {
            return true;
        }
    }
    return judge(watch->path, &socket, text);
}
