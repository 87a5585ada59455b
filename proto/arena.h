/*
 * An allocator for protobuf-c that wipes, and that costs an ordinary message no malloc:
 *
 *     struct arena arena;
 *     arena_init(&arena);
 *     response = batchrsa__response__unpack(&arena.allocator, frame.body_size, frame.body);
 *     ...
 *     arena_reset(&arena);    (in place of free_unpacked, also when unpacking failed)
 */
#ifndef PROTO_ARENA_H
#define PROTO_ARENA_H

#include <stddef.h>
#include <stdint.h>

#include <protobuf-c/protobuf-c.h>

/* Holds a request or an answer for an 8192-bit key. More than this comes from the heap. */
enum {
    ARENA_INLINE_SIZE = 2048
};

struct arena_block;

/* It points into itself: do not move it after arena_init(). */
struct arena {
    ProtobufCAllocator allocator;
    struct arena_block *blocks; /* from the heap, newest first */
    size_t used;
    alignas(max_align_t) uint8_t space[ARENA_INLINE_SIZE];
};

void arena_init(struct arena *arena);

/* Not zeroed. NULL when memory is short. */
[[nodiscard]] void *arena_alloc(struct arena *arena, size_t size);

/* Wipes and frees all that was allocated. The arena is then ready for use again, or to be left. */
void arena_reset(struct arena *arena);

#endif
