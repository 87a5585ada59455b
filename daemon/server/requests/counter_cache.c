#include "server/requests/counter_cache.h"

#include <time.h>

#include "config/access.h"

void counter_cache_flush(struct counter_cache *cache)
{
    struct service *service = cache->service;
    if (service == NULL) {
        return;
    }
    const uint64_t *work = cache->work.of;
    if (work[WORK_SIGNS] + work[WORK_DECRYPTS] + work[WORK_PREMASTERS] > 0) {
        work_publish(cache->total, &cache->work);
        work_publish(&service->history->work, &cache->work);
        service->history->last_used = (uint64_t)time(NULL);
    }
    service_count(service, cache->references);
    *cache = (struct counter_cache){.total = cache->total};
}

void counter_cache_add_references(struct counter_cache *cache, struct service *service, int change)
{
    if (cache->service != service) {
        counter_cache_flush(cache);
        cache->service = service;
    }
    cache->references += change;
}

void counter_cache_count_request(struct counter_cache *cache, struct request *request)
{
    counter_cache_add_references(cache, request->service, 0);
    uint64_t *work = cache->work.of;
    work[WORK_SIGNS] += request->permission == MAY_SIGN;
    work[WORK_DECRYPTS] += request->permission == MAY_DECRYPT;
    work[WORK_PREMASTERS] += request->permission == MAY_PREMASTER;
    work[WORK_WAIT] += request->wait;
    work[WORK_BASELINE] += request_get_crypto(request)->key->baseline_cost;
    if (request->batch_size > 0) {
        work[WORK_BATCHES + request->batch_size - 1]++;
    }
}
