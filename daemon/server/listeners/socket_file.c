#include "server/listeners/socket_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

#include <uv.h>

#include "common/log.h"
#include "config/config.h"

enum {
    FOLDER_MODE = 0755,
    LOCK_TRIES = 100,
    LOCK_RETRY_MS = 10,
    SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC,
};

static bool fail(const char *action, const char *path)
{
    log_line(LOG_LEVEL_ERROR, "cannot %s %s: %m", action, path);
    return false;
}

/*
 * Makes the socket's folder if need be, and locks it, so that of two daemons that start together
 * one finds the other listening. Anyone who can read the folder can hold the lock, so the wait is
 * short, and the daemon then goes on without. Returns a descriptor to close, or -1.
 */
static int lock_folder(const struct sockaddr_un *address)
{
    struct sockaddr_un copy = *address;
    const char *folder = dirname(copy.sun_path);
    if (mkdir(folder, FOLDER_MODE) == 0) {
        chmod(folder, FOLDER_MODE); /* the socket's mode decides who may connect, not the umask */
    }
    int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int i = 0; lock >= 0 && i < LOCK_TRIES && flock(lock, LOCK_EX | LOCK_NB) != 0; i++) {
        uv_sleep(LOCK_RETRY_MS);
    }
    return lock;
}

static bool remove_if_stale(const struct sockaddr_un *address)
{
    const char *path = address->sun_path;
    struct stat file;
    if (lstat(path, &file) != 0) {
        return true;
    }
    if (!S_ISSOCK(file.st_mode)) {
        log_line(LOG_LEVEL_ERROR, "cannot listen on %s: it exists and is not a socket", path);
        return false;
    }
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
    if (probe < 0) {
        return fail("make a socket for", path);
    }
    int error = connect(probe, (const struct sockaddr *)address, sizeof *address) == 0 ? 0 : errno;
    close(probe);
    if (error == 0 || error == EAGAIN) {
        log_line(LOG_LEVEL_ERROR, "cannot listen on %s: another daemon is listening there", path);
        return false;
    }
    errno = error;
    if (error != ECONNREFUSED) {
        return fail("tell whether a daemon is listening on", path);
    }
    log_line(LOG_LEVEL_INFO, "replacing the stale socket %s", path);
    return unlink(path) == 0 || fail("remove", path);
}

static bool is_still_ours(const struct socket_file *file)
{
    struct stat now;
    return file->path[0] != '\0' && lstat(file->path, &now) == 0 && S_ISSOCK(now.st_mode) &&
           now.st_dev == file->made.st_dev && now.st_ino == file->made.st_ino;
}

bool socket_file_set_access(struct socket_file *file, struct socket_access access, bool *changed)
{
    /* A setting that is taken out must take its grant with it. */
    uid_t owner = access.owner != CONFIG_NO_ID ? (uid_t)access.owner : file->made.st_uid;
    gid_t group = access.group != CONFIG_NO_ID ? (gid_t)access.group : file->made.st_gid;
    bool same_ids = owner == file->access.owner && group == file->access.group;
    if (same_ids && access.mode == file->access.mode) {
        return true;
    }
    if (!is_still_ours(file)) {
        return false;
    }
    if (!same_ids && lchown(file->path, owner, group) != 0) {
        return fail("set the owner and group of", file->path);
    }
    file->access.owner = owner;
    file->access.group = group;
    if (chmod(file->path, (mode_t)access.mode) != 0) {
        return fail("set the mode of", file->path);
    }
    file->access.mode = access.mode;
    *changed = true;
    return true;
}

/* Nobody can connect before listen(), so the file's first mode does not matter. */
static bool listen_at(struct socket_file *file, int socket, const struct sockaddr_un *address,
                      struct socket_access access)
{
    const char *path = address->sun_path;
    if (bind(socket, (const struct sockaddr *)address, sizeof *address) != 0 ||
        lstat(path, &file->made) != 0) {
        return fail("listen on", path);
    }
    memcpy(file->path, path, sizeof file->path);
    file->access =
        (struct socket_access){file->made.st_uid, file->made.st_gid, file->made.st_mode & ALLPERMS};
    bool changed = false;
    return socket_file_set_access(file, access, &changed) &&
           (listen(socket, SOMAXCONN) == 0 || fail("listen on", path));
}

int socket_file_open(struct socket_file *file, const char *path, struct socket_access access)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int own = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
    if (own < 0) {
        fail("make a socket for", path);
        return -1;
    }
    int lock = lock_folder(&address);
    if (!remove_if_stale(&address) || !listen_at(file, own, &address, access)) {
        socket_file_remove(file);
        close(own);
        own = -1;
    }
    if (lock >= 0) {
        close(lock);
    }
    return own;
}

bool socket_file_remove(struct socket_file *file)
{
    bool removed = is_still_ours(file) && unlink(file->path) == 0;
    file->path[0] = '\0';
    return removed;
}
