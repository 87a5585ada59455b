/* A circular, doubly linked list whose links live in its items. The head is a link too. */
#ifndef PROTO_LIST_H
#define PROTO_LIST_H

#include <stddef.h>

struct link {
    struct link *next;
    struct link *previous;
};

#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

static inline void link_init(struct link *link)
{
    link->next = link;
    link->previous = link;
}

/* Of a head: the list is empty. Of an item: it is in no list. */
static inline bool link_alone(const struct link *link)
{
    return link->next == link;
}

/* Does nothing to an item that is in no list. */
static inline void link_remove(struct link *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    link_init(link);
}

static inline void link_insert_before(struct link *place, struct link *link)
{
    link->next = place;
    link->previous = place->previous;
    place->previous->next = link;
    place->previous = link;
}

static inline void list_append(struct link *head, struct link *link)
{
    link_insert_before(head, link);
}

/* Moves all of source to the end of head. */
static inline void list_splice(struct link *head, struct link *source)
{
    if (link_alone(source)) {
        return;
    }
    source->next->previous = head->previous;
    source->previous->next = head;
    head->previous->next = source->next;
    head->previous = source->previous;
    link_init(source);
}

/* Removes and returns the first item's link, or NULL. */
static inline struct link *list_pop(struct link *head)
{
    struct link *first = head->next;
    if (first == head) {
        return NULL;
    }
    head->next = first->next;
    first->next->previous = head;
    link_init(first);
    return first;
}

#endif
