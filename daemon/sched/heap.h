/* A pairing heap. Its nodes live inside their owners, so that it never allocates. */
#ifndef SCHED_HEAP_H
#define SCHED_HEAP_H

#include <stdint.h>

struct heap_node {
    uint64_t key;
    struct heap *heap; /* NULL when it is in none */
    struct heap_node *child;
    struct heap_node *sibling;
    struct heap_node *previous; /* the elder sibling, or else the parent */
};

struct heap {
    struct heap_node *top; /* the least key */
};

/* Moves the node here from whatever heap it is in. */
void heap_put(struct heap *heap, struct heap_node *node, uint64_t key);

/* Does nothing to a node that is in no heap. */
void heap_remove(struct heap_node *node);

#endif
