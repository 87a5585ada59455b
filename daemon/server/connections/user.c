#include "server/connections/user.h"

#include <stdlib.h>

enum {
    EFFORT_PER_TURN = 512, /* about a millisecond */
    LONE_FACTOR = 16,      /* waiting in line costs system calls, but a newcomer must get in */
};

static void on_end_of_turn(uv_check_t *check)
{
    CONTAINER_OF(check, struct users, end_of_turn)->turn++;
}

void users_init(struct users *users, uv_loop_t *loop, struct census *census)
{
    users->census = census;
    link_init(&users->all);
    uv_check_init(loop, &users->end_of_turn);
    uv_check_start(&users->end_of_turn, on_end_of_turn);
}

struct user *users_find(struct users *users, const struct peer *peer)
{
    for (struct link *link = users->all.next; link != &users->all; link = link->next) {
        struct user *user = CONTAINER_OF(link, struct user, in_all);
        if (account_is_for(user->account, peer)) {
            return user;
        }
    }
    return NULL;
}

struct user *users_join(struct users *users, const struct peer *peer)
{
    struct user *user = users_find(users, peer);
    if (user == NULL) {
        user = calloc(1, sizeof *user);
        if (user == NULL) {
            return NULL;
        }
        user->account = census_join(users->census, peer);
        if (user->account == NULL) {
            free(user);
            return NULL;
        }
        link_init(&user->connections);
        list_append(&users->all, &user->in_all);
        users->count++;
    }
    user_hold(users, user, HELD_CONNECTIONS, 1);
    return user;
}

void users_leave(struct users *users, struct user *user)
{
    user_release(users, user, HELD_CONNECTIONS, 1);
    if (user->held[HELD_CONNECTIONS] == 0) {
        link_remove(&user->in_all);
        users->count--;
        census_leave(users->census, user->account);
        free(user);
    }
}

struct user *users_holding_most(struct users *users, enum holding holding)
{
    struct user *most = NULL;
    for (struct link *link = users->all.next; link != &users->all; link = link->next) {
        struct user *user = CONTAINER_OF(link, struct user, in_all);
        if (most == NULL || user->held[holding] > most->held[holding]) {
            most = user;
        }
    }
    return most;
}

void user_count_effort(const struct users *users, struct user *user, size_t effort)
{
    user->effort = (user->turn == users->turn ? user->effort : 0) + effort;
    user->turn = users->turn;
}

bool user_must_wait(const struct users *users, const struct user *user)
{
    size_t share = (size_t)EFFORT_PER_TURN * (users->count > 1 ? 1 : LONE_FACTOR);
    return user->turn == users->turn && user->effort >= share;
}
