#include "server/connections/census.h"

#include <stdlib.h>
#include <string.h>

void census_init(struct census *census)
{
    census->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    link_init(&census->accounts);
}

bool account_is_for(const struct account *account, const struct peer *peer)
{
    return account->uid == peer->credentials.uid && strcmp(account->name, peer->name) == 0;
}

static struct account *find_or_add(struct census *census, const struct peer *peer)
{
    for (struct link *link = census->accounts.next; link != &census->accounts; link = link->next) {
        if (account_is_for((struct account *)link, peer)) {
            return (struct account *)link;
        }
    }
    struct account *account = calloc(1, sizeof *account);
    if (account != NULL) {
        account->uid = peer->credentials.uid;
        memcpy(account->name, peer->name, sizeof account->name);
        list_append(&census->accounts, &account->in_census);
    }
    return account;
}

struct account *census_join(struct census *census, const struct peer *peer)
{
    pthread_mutex_lock(&census->mutex);
    struct account *account = find_or_add(census, peer);
    if (account != NULL) {
        account->references++;
    }
    pthread_mutex_unlock(&census->mutex);
    return account;
}

void census_leave(struct census *census, struct account *account)
{
    pthread_mutex_lock(&census->mutex);
    if (--account->references == 0) {
        link_remove(&account->in_census);
        free(account);
    }
    pthread_mutex_unlock(&census->mutex);
}
