/*
 * Per-loop deltas of the reference count and statistics of the last family used. With one busy
 * family, all loops would otherwise write to the same cache lines for every request.
 *
 * A reference may be taken late only while the keyring holds one too, so every cache is flushed
 * before the keyring changes.
 */
#ifndef SERVER_REQUESTS_COUNTER_CACHE_H
#define SERVER_REQUESTS_COUNTER_CACHE_H

#include "workers/request.h"

/* Starts as all zeros, but for `total`. */
struct counter_cache {
    struct shared_work *total; /* the loop's */
    struct service *service;
    int references;
    struct work work;
};

/* A request takes a reference, with 1, or gives it back, with -1. */
void counter_cache_add_references(struct counter_cache *cache, struct service *service, int change);
void counter_cache_count_request(struct counter_cache *cache, struct request *request);
void counter_cache_flush(struct counter_cache *cache);

#endif
