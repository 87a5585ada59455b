/* Pieces of a size are cut from slabs. An empty slab is freed, unless it is the only locked one
 * with room. */
#include "common/secret_heap.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdckdint.h>
#include <stdint.h>

#include "common/list.h"
#include "common/secret.h"

enum {
    SMALLEST_PIECE = 1024 + 64,
    HEAPS = 64,
    SIZES = 8, /* each twice the last */
    SLAB_BYTES = 32 * SMALLEST_PIECE,
};

/* Each thread takes from one of its own, so that the mutex is next to free. */
struct heap {
    pthread_mutex_t mutex;
    struct link with_room[SIZES + 1];
};

struct piece {
    struct slab *slab;
    struct piece *next_free;
    alignas(max_align_t) uint8_t memory[];
};

struct slab {
    struct link link; /* first. In a list while it has a free piece */
    struct heap *heap;
    struct piece *free;
    size_t taken;
    unsigned size_index; /* SIZES: one piece, too large to be worth keeping */
    alignas(max_align_t) uint8_t pieces[];
};

static struct heap *own_heap(void)
{
    static struct heap heaps[HEAPS]; /* glibc's mutex is ready as all zeros */
    static atomic_uint given;
    static thread_local struct heap *own;
    if (own == NULL) {
        own = &heaps[given++ % HEAPS];
    }
    return own;
}

static struct link *with_room(struct heap *heap, unsigned size_index)
{
    struct link *list = &heap->with_room[size_index];
    if (list->next == NULL) {
        link_init(list);
    }
    return list;
}

/* One that could not be locked is the last resort, so that it empties and goes. */
static void offer(struct slab *slab)
{
    struct link *list = with_room(slab->heap, slab->size_index);
    link_insert_before(secret_is_locked(slab) ? list->next : list, &slab->link);
}

static struct slab *slab_new(struct heap *heap, unsigned size_index, size_t piece_bytes)
{
    size_t count = piece_bytes < SLAB_BYTES ? SLAB_BYTES / piece_bytes : 1;
    struct slab *slab = secret_alloc_array(sizeof *slab, count, piece_bytes);
    if (slab == NULL) {
        return NULL;
    }
    slab->heap = heap;
    slab->size_index = size_index;
    for (size_t i = 0; i < count; i++) {
        struct piece *piece = (struct piece *)(slab->pieces + i * piece_bytes);
        piece->slab = slab;
        piece->next_free = slab->free;
        slab->free = piece;
    }
    offer(slab);
    return slab;
}

static void *take_piece(struct heap *heap, size_t size)
{
    size_t needed;
    if (ckd_add(&needed, sizeof(struct piece), size)) {
        return NULL;
    }
    unsigned index = 0;
    while (index < SIZES && (size_t)SMALLEST_PIECE << index < needed) {
        index++;
    }
    struct slab *slab = (struct slab *)with_room(heap, index)->next;
    if (link_alone(with_room(heap, index))) {
        slab = slab_new(heap, index, index < SIZES ? (size_t)SMALLEST_PIECE << index : needed);
    }
    if (slab == NULL) {
        return NULL;
    }
    struct piece *piece = slab->free;
    slab->free = piece->next_free;
    slab->taken++;
    if (slab->free == NULL) {
        link_remove(&slab->link);
    }
    return piece->memory;
}

static void return_piece(struct piece *piece)
{
    struct slab *slab = piece->slab;
    if (slab->free == NULL) {
        offer(slab);
    }
    piece->next_free = slab->free;
    slab->free = piece;
    const struct link *list = with_room(slab->heap, slab->size_index);
    const struct link *other = list->next != &slab->link ? list->next : slab->link.next;
    bool worth_keeping = slab->size_index < SIZES && secret_is_locked(slab) &&
                         (other == list || !secret_is_locked(other));
    if (--slab->taken == 0 && !worth_keeping) {
        link_remove(&slab->link);
        secret_free(slab);
    }
}

void *secret_take(size_t size)
{
    struct heap *heap = own_heap();
    pthread_mutex_lock(&heap->mutex);
    void *memory = take_piece(heap, size);
    pthread_mutex_unlock(&heap->mutex);
    return memory;
}

void secret_give_back(void *memory)
{
    struct piece *piece = CONTAINER_OF(memory, struct piece, memory);
    struct heap *heap = piece->slab->heap;
    pthread_mutex_lock(&heap->mutex);
    return_piece(piece);
    pthread_mutex_unlock(&heap->mutex);
}
