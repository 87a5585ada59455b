#include "pending.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/allocation.h"

enum {
    SLOT_BITS = 24,
    MAX_CAPACITY = 1 << SLOT_BITS,
    FIRST_CAPACITY = 16
};

static uint32_t slot_of(batchrsa_ticket ticket)
{
    return (uint32_t)(ticket & (MAX_CAPACITY - 1));
}

static void destroy(struct pending_request *request)
{
    explicit_bzero(request->message, request->size);
    free(request);
}

void pending_init(struct pending_set *set)
{
    *set = (struct pending_set){0};
    for (size_t state = 0; state < PENDING_STATE_COUNT; state++) {
        link_init(&set->queues[state]);
    }
}

void pending_clear(struct pending_set *set)
{
    for (uint32_t i = 0; i < set->count; i++) {
        destroy(set->heap[i]);
    }
    free(set->slots);
    free(set->heap);
    uint64_t serial = set->serial;
    pending_init(set);
    set->serial = serial;
}

/* The free list always ends with the index `capacity`, so new slots join it as they are. */
static bool grow(struct pending_set *set)
{
    if (set->capacity == MAX_CAPACITY) {
        errno = ENOMEM;
        return false;
    }
    uint32_t capacity = set->capacity == 0 ? FIRST_CAPACITY : 2 * set->capacity;
    struct pending_request **heap =
        reallocarray(set->heap, capacity, sizeof(struct pending_request *));
    if (heap == NULL) {
        return false;
    }
    set->heap = heap;
    struct pending_slot *slots = reallocarray(set->slots, capacity, sizeof *slots);
    if (slots == NULL) {
        return false;
    }
    set->slots = slots;
    for (uint32_t i = set->capacity; i < capacity; i++) {
        slots[i] = (struct pending_slot){.next_free = i + 1};
    }
    set->capacity = capacity;
    return true;
}

static void heap_put(struct pending_set *set, struct pending_request *request, uint32_t index)
{
    set->heap[index] = request;
    request->heap_index = index;
}

/* Fills the hole at index with request, moving it up or down as far as its deadline asks. */
static void heap_sift(struct pending_set *set, struct pending_request *request, uint32_t index)
{
    while (index > 0 && set->heap[(index - 1) / 2]->deadline > request->deadline) {
        heap_put(set, set->heap[(index - 1) / 2], index);
        index = (index - 1) / 2;
    }
    for (uint32_t child = 2 * index + 1; child < set->count; child = 2 * index + 1) {
        if (child + 1 < set->count && set->heap[child + 1]->deadline < set->heap[child]->deadline) {
            child++;
        }
        if (set->heap[child]->deadline >= request->deadline) {
            break;
        }
        heap_put(set, set->heap[child], index);
        index = child;
    }
    heap_put(set, request, index);
}

struct pending_request *pending_add(struct pending_set *set, size_t size, uint64_t deadline)
{
    if (set->count == set->capacity && !grow(set)) {
        return NULL;
    }
    size_t total_size;
    struct pending_request *request =
        compute_struct_size(&total_size, sizeof *request, size, 1) ? malloc(total_size) : NULL;
    if (request == NULL) {
        return NULL;
    }
    uint32_t slot = set->first_free;
    set->first_free = set->slots[slot].next_free;
    set->slots[slot].request = request;
    set->serial = set->serial % (UINT64_MAX >> SLOT_BITS) + 1;
    *request = (struct pending_request){
        .ticket = set->serial << SLOT_BITS | slot,
        .deadline = deadline,
        .state = PENDING_NEW,
        .size = size,
    };
    list_append(&set->queues[PENDING_NEW], &request->link);
    set->count++;
    heap_sift(set, request, set->count - 1);
    return request;
}

static void unlink_request(struct pending_set *set, struct pending_request *request)
{
    link_remove(&request->link);
    set->sent_count -= request->state == PENDING_SENT;
}

void pending_remove(struct pending_set *set, struct pending_request *request)
{
    unlink_request(set, request);
    set->count--;
    if (request->heap_index < set->count) {
        heap_sift(set, set->heap[set->count], request->heap_index);
    }
    uint32_t slot = slot_of(request->ticket);
    set->slots[slot] = (struct pending_slot){.next_free = set->first_free};
    set->first_free = slot;
    destroy(request);
}

struct pending_request *pending_find(const struct pending_set *set, batchrsa_ticket ticket)
{
    uint32_t slot = slot_of(ticket);
    struct pending_request *request = slot < set->capacity ? set->slots[slot].request : NULL;
    return request != NULL && request->ticket == ticket ? request : NULL;
}

struct pending_request *pending_earliest(const struct pending_set *set)
{
    return set->count > 0 ? set->heap[0] : NULL;
}

static struct pending_request *request_of(struct link *link)
{
    return CONTAINER_OF(link, struct pending_request, link);
}

struct pending_request *pending_last_sent(const struct pending_set *set)
{
    return request_of(set->queues[PENDING_SENT].previous);
}

struct pending_request *pending_next_unsent(const struct pending_set *set)
{
    for (size_t state = 0; state < PENDING_SENT; state++) {
        if (!link_alone(&set->queues[state])) {
            return request_of(set->queues[state].next);
        }
    }
    return NULL;
}

/* Tickets rise with time. Requests come back nearly in order, so the search is short. */
static struct link *first_younger(struct link *queue, batchrsa_ticket ticket)
{
    if (link_alone(queue) || request_of(queue->previous)->ticket < ticket) {
        return queue;
    }
    struct link *other = queue->next;
    while (request_of(other)->ticket < ticket) {
        other = other->next;
    }
    return other;
}

void pending_move(struct pending_set *set, struct pending_request *request,
                  enum pending_state state)
{
    unlink_request(set, request);
    request->state = state;
    set->sent_count += state == PENDING_SENT;
    struct link *queue = &set->queues[state];
    link_insert_before(state == PENDING_RETURNED ? first_younger(queue, request->ticket) : queue,
                       &request->link);
}

void pending_put_first(struct pending_set *set, struct pending_request *request)
{
    unlink_request(set, request);
    request->state = PENDING_RETURNED;
    link_insert_before(set->queues[PENDING_RETURNED].next, &request->link);
}

void pending_return_all_sent(struct pending_set *set)
{
    while (set->sent_count > 0) {
        pending_move(set, pending_last_sent(set), PENDING_RETURNED);
    }
}

/* Equal deadlines are in heap order. */
void pending_fail_all(struct pending_set *set, enum batchrsa_error error, uint64_t now)
{
    for (uint32_t i = 0; i < set->count; i++) {
        set->heap[i]->deadline = now;
        set->heap[i]->error = error;
    }
}
