#include "proto/arena.h"

#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    BLOCK_SIZE = 32768
};

struct arena_block {
    struct arena_block *next;
    size_t size;
    size_t used;
    alignas(max_align_t) uint8_t space[];
};

static void *alloc_from_heap(struct arena *arena, size_t size)
{
    struct arena_block *block = arena->blocks;
    if (block == NULL || size > block->size - block->used) {
        size_t block_size = size > BLOCK_SIZE ? size : BLOCK_SIZE;
        size_t total_size;
        block = ckd_add(&total_size, sizeof *block, block_size) ? NULL : malloc(total_size);
        if (block == NULL) {
            return NULL;
        }
        *block = (struct arena_block){.next = arena->blocks, .size = block_size};
        arena->blocks = block;
    }
    block->used += size;
    return block->space + block->used - size;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    if (ckd_add(&size, size, alignof(max_align_t) - 1)) {
        return NULL;
    }
    size &= ~(alignof(max_align_t) - 1);
    if (size > sizeof arena->space - arena->used) {
        return alloc_from_heap(arena, size);
    }
    arena->used += size;
    return arena->space + arena->used - size;
}

static void *allocator_alloc(void *arena, size_t size)
{
    return arena_alloc(arena, size);
}

/* Memory goes back all at once, in arena_reset(). */
static void allocator_free(void *arena, void *memory)
{
    (void)arena;
    (void)memory;
}

void arena_init(struct arena *arena)
{
    arena->allocator = (ProtobufCAllocator){allocator_alloc, allocator_free, arena};
    arena->blocks = NULL;
    arena->used = 0;
}

void arena_reset(struct arena *arena)
{
    explicit_bzero(arena->space, arena->used);
    arena->used = 0;
    while (arena->blocks != NULL) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        explicit_bzero(block->space, block->used);
        free(block);
    }
}
