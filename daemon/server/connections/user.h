/*
 * The users that are connected to one loop. What is scarce is shared out by user, since any user
 * can open as many connections as it likes.
 */
#ifndef SERVER_USER_H
#define SERVER_USER_H

#include <uv.h>

#include "server/connections/census.h"

enum holding {
    HELD_CONNECTIONS,
    HELD_BUFFER_BYTES,
    HELD_LABEL_BYTES,
    HOLDINGS,
};

/* It lives as long as it has a connection. */
struct user {
    struct account *account;
    size_t held[HOLDINGS];
    struct link connections; /* the one that has been silent longest is first */
    uint64_t turn;           /* of the loop, in which it has cost `effort` */
    size_t effort;
    struct link in_all;
};

struct users {
    struct census *census;
    struct link all;
    size_t count;
    size_t held[HOLDINGS]; /* by all of them */
    uint64_t turn;
    uv_check_t end_of_turn;
};

void users_init(struct users *users, uv_loop_t *loop, struct census *census);

/* NULL: it is not connected. */
struct user *users_find(struct users *users, const struct peer *peer);

/* Counts a connection more, or one less. NULL: no memory. */
[[nodiscard]] struct user *users_join(struct users *users, const struct peer *peer);
void users_leave(struct users *users, struct user *user);

/* NULL: there are no users. */
struct user *users_holding_most(struct users *users, enum holding holding);

static inline void user_hold(struct users *users, struct user *user, enum holding holding,
                             size_t amount)
{
    user->held[holding] += amount;
    users->held[holding] += amount;
}

static inline void user_release(struct users *users, struct user *user, enum holding holding,
                                size_t amount)
{
    user->held[holding] -= amount;
    users->held[holding] -= amount;
}

/* Work that the loop does for a user, in about what reading one request takes. */
void user_count_effort(const struct users *users, struct user *user, size_t effort);

/* Whether it has had its share of this turn of the loop. */
bool user_must_wait(const struct users *users, const struct user *user);

#endif
