/* A family made ready for requests. It lives while a keyring or a request refers to it. */
#ifndef KEYRING_SERVICE_H
#define KEYRING_SERVICE_H

#include "algorithm.h"
#include "keyring/work.h"
#include "sched/scheduler.h"

/* It follows a family id through reloads that change the members. */
struct history {
    atomic_uint references;
    struct shared_work work;
    _Atomic uint64_t errors;
    _Atomic uint64_t last_used; /* Unix time, or 0 */
};

/* What every service needs. Any thread may call the functions. */
struct service_host {
    struct engines engines;
    struct sched_queue *(*add_queue)(void *context, const struct workload *workload);
    void (*remove_queue)(void *context, struct sched_queue *queue);
    void *context;
};

struct service {
    atomic_int references;
    const struct service_host *host;
    const struct algorithm *algorithm;
    struct family *family;
    void *prepared;
    struct sched_queue *queues[FAMILY_MAX_QUEUES]; /* those that it has, and then NULL */
    struct history *history;
};

/*
 * Takes an arranged family over, also on failure. `before` is the service that it replaces, or
 * NULL, and is itself returned, retained, if nothing has changed. NULL: no memory, or *error.
 */
[[nodiscard]] struct service *service_for(const struct service_host *host,
                                          const struct algorithm *algorithm, struct family *family,
                                          struct service *before, const char **error);

/* Takes or gives back that many references. The last one frees it. */
void service_count(struct service *service, int change);
/* Accepts NULL. */
void service_release(struct service *service);

#endif
