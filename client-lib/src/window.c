#include "window.h"

#include "common/units.h"

#define SHORTEST_PAUSE (10 * MILLISECOND)
#define PAUSE_SPREAD (40 * MILLISECOND)

enum {
    WHOLE = 16,
    FIRST_SIZE = 4096, /* the daemon's default max-in-flight */
};

/* The clock's low digits scatter the clients that were refused together. */
static void start_pause(struct window *window, uint64_t now)
{
    window->probe_at = now + SHORTEST_PAUSE + now % 997 * PAUSE_SPREAD / 997;
}

void window_reset(struct window *window)
{
    *window = (struct window){.sixteenths = (uint64_t)FIRST_SIZE * WHOLE};
}

bool window_has_room(const struct window *window, uint32_t in_flight)
{
    return in_flight < window->sixteenths / WHOLE;
}

void window_note_refusal(struct window *window, uint32_t in_flight, uint64_t now)
{
    uint64_t sixteenths = (uint64_t)(in_flight - in_flight / WHOLE) * WHOLE;
    if (sixteenths < window->sixteenths) {
        window->sixteenths = sixteenths;
    }
    window->overloaded = true;
    start_pause(window, now);
}

void window_note_answer(struct window *window, bool others_wait)
{
    if (others_wait) {
        window->sixteenths++;
    } else {
        window->overloaded = false;
    }
}

void window_probe(struct window *window, uint64_t now)
{
    if (now >= window->probe_at) {
        window->sixteenths += WHOLE;
        start_pause(window, now);
    }
}
