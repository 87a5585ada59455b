/*
 * Preloaded into the daemon, it adds up the CPU time for which threads hold any mutex, and prints
 * that at the exit. Only such time cannot be spread over more cores.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>

#define NEXT(name)                                                                                 \
    static _Atomic(typeof(name) *) known;                                                          \
    if (known == NULL) {                                                                           \
        known = (typeof(name) *)dlsym(RTLD_NEXT, #name);                                           \
    }

static _Atomic int64_t total;
static thread_local int64_t since;
static thread_local unsigned depth;

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static int taken(int result)
{
    if (depth++ == 0) {
        since = now();
    }
    return result;
}

/* A second reading tells what a reading costs, which is more than many a hold. */
static void leaving(void)
{
    if (depth > 0 && --depth == 0) {
        int64_t end = now();
        total += (end - since) - (now() - end);
    }
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    NEXT(pthread_mutex_lock)
    return taken(known(mutex));
}

int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    NEXT(pthread_mutex_unlock)
    leaving();
    return known(mutex);
}

int pthread_cond_wait(pthread_cond_t *restrict cond, pthread_mutex_t *restrict mutex)
{
    NEXT(pthread_cond_wait)
    leaving();
    return taken(known(cond, mutex));
}

int pthread_cond_timedwait(pthread_cond_t *restrict cond, pthread_mutex_t *restrict mutex,
                           const struct timespec *restrict abstime)
{
    NEXT(pthread_cond_timedwait)
    leaving();
    return taken(known(cond, mutex, abstime));
}

__attribute__((destructor)) static void report(void)
{
    fprintf(stderr, "held for %lld ns\n", (long long)total);
}
