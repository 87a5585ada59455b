/* Who is connected, over all loops. Any thread may call these. */
#ifndef SERVER_CENSUS_H
#define SERVER_CENSUS_H

#include <pthread.h>

#include "common/list.h"
#include "config/access.h"
#include "sched/scheduler.h"

/* A local user or a remote caller. It has one share of the workers, however many loops serve it. */
struct account {
    struct link in_census; /* first */
    unsigned references;
    uid_t uid;
    char name[PEER_NAME_SIZE];
    struct sched_user sched;
};

struct census {
    pthread_mutex_t mutex;
    struct link accounts;
    atomic_size_t connections;
    size_t loop_descriptors; /* that the loops after the first take */
};

void census_init(struct census *census);

bool account_is_for(const struct account *account, const struct peer *peer);

/* NULL: no memory. */
[[nodiscard]] struct account *census_join(struct census *census, const struct peer *peer);
void census_leave(struct census *census, struct account *account);

#endif
