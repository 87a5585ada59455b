/*
 * A caller that may not open the socket never reaches the daemon, so no count shows its failures.
 * This finds them from the other side: by the modes of the socket and of the folders above it.
 */
#ifndef SERVER_SOCKET_WATCH_H
#define SERVER_SOCKET_WATCH_H

#include <limits.h>
#include <sys/stat.h>

enum {
    SOCKET_PROBLEM_BYTES = 384,
};

struct socket_watch {
    char path[PATH_MAX];  /* empty if the daemon cannot see the socket's file */
    struct stat intended; /* whoever it lets in must go on being let in */
};

/* Takes the present owner, group and mode of a listening socket's file as the intended ones. */
void socket_watch_start(struct socket_watch *watch, int socket);

/* Whether callers are shut out now. If so, text says who and by which file, in printable form. */
bool socket_watch_problem(const struct socket_watch *watch, char text[SOCKET_PROBLEM_BYTES]);

#endif
