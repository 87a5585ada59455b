#include "workers/wakeup.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "common/units.h"

/* Its default action is to be ignored, and the daemon has no other use for it. */
static constexpr int INTERRUPT_SIGNAL = SIGURG;

/*
 * A timer is postponed only once it is this close to expiring. At a high rate most passes fill
 * before their deadline, and each would otherwise cost two system calls.
 */
static const uint64_t POSTPONE_MARGIN = MILLISECOND;

static thread_local sigset_t wait_mask;

static void ignore_signal(int)
{
}

/* Edge-triggered, so that each write or expiry wakes one thread and needs no read(). */
static bool watch_descriptor(int epoll_fd, int fd)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

bool wakeup_open(struct wakeup *wakeup)
{
    *wakeup = (struct wakeup){
        .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
        .event_fd = eventfd(0, EFD_CLOEXEC),
        .timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC),
        .timer_deadline = UINT64_MAX,
    };
    struct sigaction action = {.sa_handler = ignore_signal, .sa_flags = SA_RESTART};
    return sigaction(INTERRUPT_SIGNAL, &action, nullptr) == 0 &&
           watch_descriptor(wakeup->epoll_fd, wakeup->event_fd) &&
           watch_descriptor(wakeup->epoll_fd, wakeup->timer_fd);
}

void wakeup_close(struct wakeup *wakeup)
{
    close(wakeup->epoll_fd);
    close(wakeup->event_fd);
    close(wakeup->timer_fd);
}

/* The signal stays pending except inside wakeup_wait(), so it cannot be lost just before it. */
void wakeup_register_thread(void)
{
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, INTERRUPT_SIGNAL);
    pthread_sigmask(SIG_BLOCK, &interrupt, &wait_mask);
    sigdelset(&wait_mask, INTERRUPT_SIGNAL);
}

void wakeup_wait(const struct wakeup *wakeup)
{
    struct epoll_event events[2];
    epoll_pwait(wakeup->epoll_fd, events, 2, -1, &wait_mask);
}

void wakeup_signal(const struct wakeup *wakeup)
{
    eventfd_write(wakeup->event_fd, 1);
}

void wakeup_interrupt(pthread_t thread)
{
    pthread_kill(thread, INTERRUPT_SIGNAL);
}

void wakeup_set_timer(struct wakeup *wakeup, uint64_t deadline, uint64_t now)
{
    uint64_t armed = wakeup->timer_deadline;
    if (deadline == armed || (deadline > armed && armed > now + POSTPONE_MARGIN)) {
        return;
    }
    struct itimerspec setting = {};
    if (deadline != UINT64_MAX) {
        setting.it_value =
            (struct timespec){(time_t)(deadline / SECOND), (long)(deadline % SECOND)};
    }
    timerfd_settime(wakeup->timer_fd, TFD_TIMER_ABSTIME, &setting, nullptr);
    wakeup->timer_deadline = deadline;
}

void wakeup_acknowledge_timer(struct wakeup *wakeup, uint64_t now)
{
    if (wakeup->timer_deadline <= now) {
        wakeup->timer_deadline = UINT64_MAX;
    }
}
