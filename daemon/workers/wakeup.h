/*
 * Where idle workers block. All of them wait on one epoll instance, and Linux wakes its waiters one
 * at a time, the most recent first. So the worker with the warmest cache runs the next pass, and
 * setting the time of a deferred pass wakes no thread.
 */
#ifndef WORKERS_WAKEUP_H
#define WORKERS_WAKEUP_H

#include <pthread.h>
#include <stdint.h>

struct wakeup {
    int epoll_fd;
    int event_fd;
    int timer_fd;
    uint64_t timer_deadline; /* UINT64_MAX if the timer is disarmed or its expiry was consumed */
};

/* False: there are no descriptors left. Call wakeup_close() in either case. */
[[nodiscard]] bool wakeup_open(struct wakeup *wakeup);
void wakeup_close(struct wakeup *wakeup);

/* Blocks until one of the next three functions wakes the calling thread. It may return early. */
void wakeup_wait(const struct wakeup *wakeup);

/* Wakes one thread, or else the next that waits. */
void wakeup_signal(const struct wakeup *wakeup);

/* Wakes this thread, or else ends its next wait. It must have called wakeup_register_thread(). */
void wakeup_interrupt(pthread_t thread);
void wakeup_register_thread(void);

/*
 * Wakes one thread at `deadline` or earlier, which is a time of clock_now() or UINT64_MAX. The
 * caller serializes this and the next function, which it calls after each wakeup_wait().
 */
void wakeup_set_timer(struct wakeup *wakeup, uint64_t deadline, uint64_t now);
void wakeup_acknowledge_timer(struct wakeup *wakeup, uint64_t now);

#endif
