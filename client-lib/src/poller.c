#include "poller.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* The store comes first: if another thread forks in between, the child must not close it again. */
void close_descriptor(int *descriptor)
{
    int old_descriptor = *descriptor;
    *descriptor = -1;
    if (old_descriptor >= 0) {
        close(old_descriptor);
    }
}

static bool control_epoll(const batchrsa_client *client, int operation, int descriptor,
                          uint32_t events)
{
    struct epoll_event event = {.events = events};
    return epoll_ctl(client->epoll, operation, descriptor, &event) == 0;
}

bool poller_add_socket(batchrsa_client *client)
{
    client->watched_events = EPOLLIN;
    return client->epoll < 0 || client->socket < 0 ||
           control_epoll(client, EPOLL_CTL_ADD, client->socket, EPOLLIN);
}

/* close() is not enough while a child, between its start and its exec, holds a duplicate. */
void poller_remove_socket(batchrsa_client *client)
{
    if (client->epoll >= 0 && client->socket >= 0) {
        control_epoll(client, EPOLL_CTL_DEL, client->socket, 0);
    }
}

void poller_close(batchrsa_client *client)
{
    close_descriptor(&client->timer);
    close_descriptor(&client->epoll);
}

bool poller_open(batchrsa_client *client)
{
    client->timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    client->timer_due = NEVER;
    client->epoll = client->timer < 0 ? -1 : epoll_create1(EPOLL_CLOEXEC);
    if (client->epoll >= 0 && control_epoll(client, EPOLL_CTL_ADD, client->timer, EPOLLIN) &&
        poller_add_socket(client)) {
        return true;
    }
    int saved_errno = errno;
    poller_close(client);
    errno = saved_errno;
    return false;
}

/*
 * The timer is left to fire early rather than moved with each response: a busy client sets it once
 * per timeout. Setting it also clears its readiness.
 */
static void update_timer(batchrsa_client *client, uint64_t deadline, uint64_t now)
{
    if (deadline >= client->timer_due && now < client->timer_due) {
        return;
    }
    struct itimerspec setting = {0};
    if (deadline != NEVER) {
        setting.it_value.tv_sec = (time_t)(deadline / SECOND);
        setting.it_value.tv_nsec = (long)(deadline % SECOND);
    }
    timerfd_settime(client->timer, TFD_TIMER_ABSTIME, &setting, nullptr);
    client->timer_due = deadline;
}

void poller_update(batchrsa_client *client, bool wants_write, uint64_t deadline, uint64_t now)
{
    uint32_t events = wants_write ? EPOLLIN | EPOLLOUT : EPOLLIN;
    if (client->socket >= 0 && events != client->watched_events &&
        control_epoll(client, EPOLL_CTL_MOD, client->socket, events)) {
        client->watched_events = events;
    }
    update_timer(client, deadline, now);
}
