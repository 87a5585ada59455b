/*
 * How many requests a client keeps in flight. A refusal shrinks that to a little under what the
 * daemon was holding, answers widen it slowly, and so does time, in case no answer is on its way.
 * No I/O. tests/support/client_policy.json specifies this for the C, Go and Python clients.
 */
#ifndef CLIENT_LIB_WINDOW_H
#define CLIENT_LIB_WINDOW_H

#include <stdint.h>

struct window {
    uint64_t sixteenths; /* of a request */
    uint64_t probe_at;   /* when it next widens without an answer */
    bool overloaded;     /* it is refusals that keep requests waiting */
};

void window_reset(struct window *window);
bool window_has_room(const struct window *window, uint32_t in_flight);

/* in_flight no longer counts the refused request. */
void window_note_refusal(struct window *window, uint32_t in_flight, uint64_t now);
void window_note_answer(struct window *window, bool others_wait);

/* For when requests wait and there is no room. */
void window_probe(struct window *window, uint64_t now);

#endif
