/*
 * Every number that the scheduler is tuned by, and what goes wrong without it. The simulator's
 * tests, in tests/unit/daemon/test_policies.c, are the place to try another value.
 */
#ifndef SCHED_TUNING_H
#define SCHED_TUNING_H

#include "common/units.h"

/* ---- Deferring ---- */

static const uint64_t DEFAULT_MAX_WAIT = 10 * MILLISECOND;

/*
 * A request is deferred only if a cheaper pass has at least this probability. With the default
 * batch delay that takes about 250 requests a second.
 */
static const double MIN_FILL_PROBABILITY = 0.4;

/*
 * This many mean gaps between bursts end a deferral, if there is no event. Poisson arrivals hardly
 * ever leave such a gap, and a caller that has sent its last request would otherwise wait for the
 * whole batch delay.
 */
static const double IDLE_TIMEOUT_IN_GAPS = 8;

/*
 * The time constant of an arrival rate, as a multiple of `max-wait` or of its default if that is
 * longer. A web server sends in bursts, and a shorter one would measure the burst.
 */
static const uint64_t RATE_MEMORY_IN_WAITS = 8;

/*
 * The arrivals that a demand_level averages over. A larger value is less noisy, but defers a single
 * caller more often after other callers have left. The floor keeps the sums from underflowing.
 */
static const float LEVEL_MEMORY = 8;
static const float LEVEL_FLOOR = 1e-6F;

/* The initial value of both sums. One deferral in vain outweighs it. */
static const float LEVEL_PRIOR = 0.5F;

/*
 * A level appears blocked if its ratio is below the first. It is not probed if its callers spend
 * more than the second, as a fraction of their cycle, waiting for a response.
 */
static const float BLOCKED_RATIO = 0.5F;
static const float BLOCKED_DUTY_CYCLE = 0.75F;

/* No tree is expected if fewer of a family's arrivals than this differ in member from the last. */
static const float MIN_MEMBER_CHANGE_RATIO = 0.25F;

enum {
    /*
     * A FIFO that would take more passes than this ends a deferral. With fewer, members that are
     * picked at random end it while the pass is still half empty.
     */
    MAX_DEFERRED_PASSES = 3,
    /* Passes at a level that appears blocked, between probes. */
    MIN_PROBE_INTERVAL = 64,
    MAX_PROBE_INTERVAL = 4096,
    MEMBER_CHANGE_MEMORY = 32, /* arrivals in the moving average of that ratio */
};

/* A request is rare if the expected number of arrivals during its unbatched pass is below this. */
static const double RARE_OVERLAP = 0.5;

/* ---- Costs ---- */

/*
 * A request's cost must fall below this share before the scheduler waits for a fuller pass, or
 * leaves behind requests that it could take. A smaller difference is noise.
 */
static const float CLEARLY_CHEAPER = 0.9F;

/* One pass that was interrupted, or ran on a cold cache, counts as no further off than this. */
static const float ERROR_LIMIT = 0.25F;

/*
 * How much of an error goes to the machine's pace, and how much to the shape's own weight. Were
 * the second as large as the first, a slow spell would make the best shape look dear.
 */
static const float PACE_GAIN = 1.0F / 2;
static const float WEIGHT_GAIN = 1.0F / 8;

/*
 * In one pass of so many, costs are overstated unevenly, by up to this share, so that a close
 * second is run and measured. Otherwise a wrong first guess would stand for ever.
 */
static const uint64_t PROBE_EVERY = 16;
static const float PROBE_HANDICAP = 0.3F;

/* A set of members that has no plan yet costs this share of a lone pass more. */
static const float PLAN_CHARGE = 0.2F;

enum {
    RECENT_TREES = 32, /* sets taken to have a plan: as many as a family keeps roots for */
    COST_MEMORY = 16,  /* samples in the mean costs that users are charged and refused by */
};

/* ---- Fair shares and overload ---- */

enum {
    /* A connection's requests in the FIFOs. With fewer, members picked at random leave gaps. */
    WINDOW_PASSES = 8,
    /* Requests that pass their user's others get up to one part in so many of its share. */
    EXPRESS_PARTS = 2,
    /* A queue shorter than this is a burst and not overload, however slow its key. */
    BURST = 512,
    /*
     * A user may have so many times the room that is left. So one who is alone gets nearly all of
     * it, there is always some for the next, and users who all want more end up with the same.
     * The second leaves room for a user's light connections when its heavy ones have had theirs.
     */
    ROOM_FACTOR = 7,
    LIGHT_ROOM_FACTOR = 63,
};

#endif
