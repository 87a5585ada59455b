/* A listening socket whose file the daemon makes itself. */
#ifndef SERVER_SOCKET_FILE_H
#define SERVER_SOCKET_FILE_H

#include <stdint.h>
#include <sys/stat.h>
#include <sys/un.h>

/* An id may be CONFIG_NO_ID, for the one that the file was made with. */
struct socket_access {
    uint64_t owner;
    uint64_t group;
    uint64_t mode;
};

/* Starts as all zeros. */
struct socket_file {
    char path[sizeof((struct sockaddr_un *)NULL)->sun_path]; /* empty while there is no file */
    struct stat made;
    struct socket_access access; /* as last set */
};

/* Replaces a stale file. Returns the socket, or -1 with the cause logged. */
[[nodiscard]] int socket_file_open(struct socket_file *file, const char *path,
                                   struct socket_access access);

/* Touches the file only if `access` is new, and then sets *changed. False: it could not. */
[[nodiscard]] bool socket_file_set_access(struct socket_file *file, struct socket_access access,
                                          bool *changed);

/* False: there is none, or another has taken its place. */
bool socket_file_remove(struct socket_file *file);

#endif
