#include "sched/demand.h"

#include <math.h>
#include <sys/param.h>

#include "sched/tuning.h"

void demand_init(struct demand *demand)
{
    *demand = (struct demand){};
    for (size_t i = 0; i < DEMAND_LEVELS; i++) {
        demand->levels[i] = (struct demand_level){LEVEL_PRIOR, LEVEL_PRIOR, MIN_PROBE_INTERVAL, 0};
    }
}

static uint64_t get_last_event(const struct demand *demand)
{
    return MAX(demand->last_arrival, demand->last_completion);
}

static bool appears_blocked(const struct demand_level *level)
{
    return level->observed < BLOCKED_RATIO * level->predicted;
}

/*
 * Periodic arrivals that never overlap look like blocked callers, and only a deferral can tell them
 * apart. So a level that appears blocked is reset now and then, with exponential backoff. Callers
 * that send again as soon as they have their response are evidently blocked, and are not probed.
 */
static void count_toward_probe(struct demand_level *level, float duty_cycle)
{
    if (appears_blocked(level) && duty_cycle < BLOCKED_DUTY_CYCLE &&
        ++level->blocked_count >= level->probe_interval) {
        uint16_t interval = MIN(2 * level->probe_interval, MAX_PROBE_INTERVAL);
        *level = (struct demand_level){LEVEL_PRIOR, LEVEL_PRIOR, interval, 0};
    }
}

/* Accounts for the time since the last event, which was spent at the current level. */
static void end_interval(struct demand *demand, bool ends_with_arrival, uint64_t now)
{
    struct demand_level *level = &demand->levels[demand->outstanding % DEMAND_LEVELS];
    float predicted = (float)(demand->burst_rate * (double)(now - get_last_event(demand)));
    float observed = ends_with_arrival ? 1 : 0;
    float decay = LEVEL_MEMORY / (LEVEL_MEMORY + MAX(predicted, observed));
    level->observed = MAX((level->observed + observed) * decay, LEVEL_FLOOR);
    level->predicted = MAX((level->predicted + predicted) * decay, LEVEL_FLOOR);
    if (ends_with_arrival && !appears_blocked(level)) {
        level->probe_interval = MIN_PROBE_INTERVAL;
    }
}

void demand_add_request(struct demand *demand, uint64_t now, uint64_t rate_memory)
{
    if (now != demand->last_arrival || demand->burst_rate == 0) {
        end_interval(demand, true, now);
        double decay = exp(-(double)(now - demand->last_arrival) / (double)rate_memory);
        demand->rate *= decay;
        demand->burst_rate = demand->burst_rate * decay + 1 / (double)rate_memory;
        demand->last_arrival = now;
    }
    demand->rate += 1 / (double)rate_memory;
    demand->outstanding++;
}

void demand_drop_request(struct demand *demand)
{
    demand->outstanding--;
}

void demand_start_requests(struct demand *demand, size_t count)
{
    demand->outstanding += count;
}

void demand_complete_requests(struct demand *demand, size_t count, bool has_unread_arrival,
                              uint64_t now)
{
    end_interval(demand, has_unread_arrival, now);
    float duty_cycle =
        (float)(now - get_last_event(demand)) / (float)MAX(now - demand->last_completion, 1);
    count_toward_probe(&demand->levels[demand->outstanding % DEMAND_LEVELS], duty_cycle);
    demand->last_completion = now;
    demand->outstanding -= count;
}

/* Whether a Poisson variable with this `mean` reaches `count` with MIN_FILL_PROBABILITY. */
static bool is_likely(double mean, size_t count)
{
    if (mean >= (double)count) {
        return true; /* the probability is over 1/2 */
    }
    double term = exp(-mean);
    double probability = 1;
    for (size_t i = 1; i <= count; i++) {
        probability -= term;
        term *= mean / (double)i;
    }
    return probability >= MIN_FILL_PROBABILITY;
}

bool demand_is_dense(const struct demand *demand, uint64_t duration)
{
    return is_likely(demand->rate * (double)duration, 1);
}

bool demand_predicts_arrivals(const struct demand *demand, size_t count, uint64_t duration)
{
    double burst_count = demand->burst_rate * (double)duration;
    for (size_t i = 0; i < MIN(count, DEMAND_LEVELS); i++) {
        const struct demand_level *level =
            &demand->levels[(demand->outstanding + i) % DEMAND_LEVELS];
        if (!is_likely(burst_count * level->observed / level->predicted, 1)) {
            return false;
        }
    }
    return is_likely(demand->rate * (double)duration, count);
}

uint64_t demand_get_idle_deadline(const struct demand *demand)
{
    return get_last_event(demand) + (uint64_t)(IDLE_TIMEOUT_IN_GAPS / demand->burst_rate);
}
