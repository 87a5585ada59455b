#include "cli/sim/overhead.h"

#include <pthread.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "common/units.h"

enum {
    SAMPLE_COUNT = 200,
    MESSAGE_BYTES = 256,
};

/* Long enough for the responder's core to become idle, as it does between requests. */
static const struct timespec REQUEST_GAP = {.tv_nsec = 300 * MICROSECOND};

static void *send_requests(void *argument)
{
    int socket = *(int *)argument;
    uint8_t message[MESSAGE_BYTES] = {};
    for (int i = 0; i < SAMPLE_COUNT; i++) {
        nanosleep(&REQUEST_GAP, nullptr);
        if (send(socket, message, sizeof message, MSG_NOSIGNAL) <= 0 ||
            recv(socket, message, sizeof message, 0) <= 0) {
            break;
        }
    }
    shutdown(socket, SHUT_WR);
    return nullptr;
}

static uint64_t time_responses(int epoll_fd, int socket)
{
    uint8_t message[MESSAGE_BYTES];
    struct epoll_event event;
    uint64_t start = clock_thread_cpu();
    do {
        epoll_wait(epoll_fd, &event, 1, -1);
    } while (recv(socket, message, sizeof message, 0) > 0 &&
             send(socket, message, sizeof message, MSG_NOSIGNAL) > 0);
    shutdown(socket, SHUT_RDWR);
    return (clock_thread_cpu() - start) / SAMPLE_COUNT;
}

uint64_t overhead_measure_wakeup(void)
{
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) != 0) {
        return 0;
    }
    uint64_t cost = 0;
    pthread_t client;
    int epoll_fd = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, sockets[0], &event) == 0 &&
        pthread_create(&client, nullptr, send_requests, &sockets[1]) == 0) {
        cost = time_responses(epoll_fd, sockets[0]);
        pthread_join(client, nullptr);
    }
    close(epoll_fd);
    close(sockets[0]);
    close(sockets[1]);
    return cost;
}
