#include "sched/heap.h"

#include <stddef.h>

/* Joins two trees. The links of the root that it returns are left for the caller to set. */
static struct heap_node *meld(struct heap_node *one, struct heap_node *other)
{
    if (one == NULL || other == NULL) {
        return one != NULL ? one : other;
    }
    struct heap_node *parent = other->key < one->key ? other : one;
    struct heap_node *child = parent == one ? other : one;

    child->previous = parent;
    child->sibling = parent->child;
    if (parent->child != NULL) {
        parent->child->previous = child;
    }
    parent->child = child;
    return parent;
}

/* Pairs siblings from the left, then joins the pairs from the right: amortised O(log n). */
static struct heap_node *meld_siblings(struct heap_node *node)
{
    struct heap_node *pairs = NULL;
    while (node != NULL) {
        struct heap_node *second = node->sibling;
        struct heap_node *rest = second != NULL ? second->sibling : NULL;
        struct heap_node *pair = meld(node, second);
        pair->sibling = pairs;
        pairs = pair;
        node = rest;
    }

    struct heap_node *root = NULL;
    while (pairs != NULL) {
        struct heap_node *rest = pairs->sibling;
        root = meld(root, pairs);
        pairs = rest;
    }
    return root;
}

static void detach(struct heap_node *node)
{
    if (node->previous->child == node) {
        node->previous->child = node->sibling;
    } else {
        node->previous->sibling = node->sibling;
    }
    if (node->sibling != NULL) {
        node->sibling->previous = node->previous;
    }
}

void heap_remove(struct heap_node *node)
{
    struct heap *heap = node->heap;
    if (heap == NULL) {
        return;
    }
    if (heap->top == node) {
        heap->top = NULL;
    } else {
        detach(node);
    }
    heap->top = meld(heap->top, meld_siblings(node->child));
    node->heap = NULL;
}

void heap_put(struct heap *heap, struct heap_node *node, uint64_t key)
{
    heap_remove(node);
    *node = (struct heap_node){.key = key, .heap = heap};
    heap->top = meld(heap->top, node);
}
