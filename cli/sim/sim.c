#include "cli/sim/sim.h"

#include <stdlib.h>
#include <sys/param.h>

#include "common/units.h"

enum {
    SOURCES = 2,
};

struct source {
    const struct sim_load *load;
    struct sched_queue *queue;
    struct sched_caller connection; /* in an open loop */
    struct arrivals arrivals;
    uint64_t next_arrival; /* in an open loop */
    struct sim_request *requests;
    struct link unused; /* requests, in order of returns_at */
    size_t answered;
};

struct sim_request {
    struct sched_request sched; /* first */
    struct sched_caller caller; /* in a closed loop */
    struct source *source;
    uint64_t returns_at;
};

struct worker {
    struct sched_pass pass;
    uint64_t cost;
    uint64_t done_at; /* SCHEDULER_NEVER when idle */
    uint64_t idle_since;
};

struct sim {
    const struct sim_setup *setup;
    struct scheduler *scheduler;
    struct sched_user user;
    struct source sources[SOURCES]; /* the first is measured */
    uint64_t now;
    struct worker *workers;
    uint64_t *latencies;
    uint64_t loop_busy_until; /* until then, the event loop needs no wake-up */
    uint64_t overhead;        /* CPU time outside passes */
};

static struct source *source_of(const struct sched_request *request)
{
    return ((const struct sim_request *)request)->source;
}

static void release(struct sim *sim, struct sched_request *sched)
{
    struct sim_request *request = (struct sim_request *)sched;
    request->returns_at = sim->now + sim->setup->round_trip;
    list_append(&request->source->unused, &sched->link);
}

static uint64_t next_arrival(const struct sim *sim, const struct source *source)
{
    if (sim->sources[0].arrivals.count == sim->setup->requests || link_alone(&source->unused)) {
        return SCHEDULER_NEVER;
    }
    return source->load->concurrency > 0 ? ((struct sim_request *)source->unused.next)->returns_at
                                         : source->next_arrival;
}

static void wake_loop(struct sim *sim)
{
    uint64_t cost = sim->setup->load.machine->wakeup_time;
    if (sim->now >= sim->loop_busy_until) {
        sim->loop_busy_until = sim->now + cost;
        sim->overhead += cost;
    }
}

static void arrive(struct sim *sim, struct source *source)
{
    const struct sim_load *load = source->load;
    struct sim_request *request = (struct sim_request *)list_pop(&source->unused);

    request->sched = (struct sched_request){
        .queue = source->queue,
        .caller = load->concurrency > 0 ? &request->caller : &source->connection,
        .member = arrivals_member(&source->arrivals),
        .batch_delay = load->batch_delay,
        .deadline = load->give_up != 0 ? sim->now + load->give_up : 0,
    };
    request->sched.caller->user = &sim->user;
    wake_loop(sim);
    if (!scheduler_submit(sim->scheduler, &request->sched, sim->now)) {
        release(sim, &request->sched);
    }
    if (load->concurrency == 0) {
        source->next_arrival += arrivals_gap(&source->arrivals);
    }
}

static void finish_pass(struct sim *sim, struct worker *worker)
{
    scheduler_done(sim->scheduler, &worker->pass, worker->cost, sim->now);
    worker->done_at = SCHEDULER_NEVER;
    worker->idle_since = sim->now;
    wake_loop(sim);
    for (size_t i = 0; i < worker->pass.count; i++) {
        struct sched_request *request = worker->pass.requests[i];
        struct source *source = source_of(request);
        if (request->deadline == 0 || sim->now <= request->deadline) {
            if (source == sim->sources) {
                sim->latencies[source->answered] =
                    sim->now - request->arrival + sim->setup->round_trip;
            }
            source->answered++;
        }
        release(sim, request);
    }
}

static void ask_for_pass(struct sim *sim, struct worker *worker)
{
    struct sched_pass *pass = &worker->pass;
    if (scheduler_next(sim->scheduler, sim->now, pass)) {
        int size = MAX(__builtin_popcountll(pass->members), 1);
        worker->cost = source_of(pass->requests[0])->load->machine->pass_time[size][pass->batches];
        worker->done_at = sim->now + worker->cost;
        if (worker->idle_since < sim->now) {
            sim->overhead += sim->setup->load.machine->wakeup_time;
        }
    }
    while (!link_alone(&pass->expired)) {
        release(sim, (struct sched_request *)list_pop(&pass->expired));
    }
}

/* Does all that is due now. Returns the time of the next event. */
static uint64_t step(struct sim *sim)
{
    struct worker *end = sim->workers + sim->setup->config.workers;
    for (struct worker *worker = sim->workers; worker < end; worker++) {
        if (worker->done_at <= sim->now) {
            finish_pass(sim, worker);
        }
    }
    for (struct source *source = sim->sources; source < sim->sources + SOURCES; source++) {
        while (next_arrival(sim, source) <= sim->now) {
            arrive(sim, source);
        }
    }

    uint64_t next = SCHEDULER_NEVER;
    bool idle = false;
    for (struct worker *worker = sim->workers; worker < end; worker++) {
        if (!idle && worker->done_at == SCHEDULER_NEVER) {
            ask_for_pass(sim, worker);
            idle = worker->done_at == SCHEDULER_NEVER;
        }
        next = MIN(next, worker->done_at);
    }
    for (size_t i = 0; i < SOURCES; i++) {
        next = MIN(next, next_arrival(sim, &sim->sources[i]));
    }
    return idle ? MIN(next, scheduler_due(sim->scheduler)) : next;
}

static void summarise(struct sim *sim, struct sim_result *result)
{
    const struct sched_stats *stats = scheduler_stats(sim->scheduler);
    size_t answered = sim->sources[0].answered;
    *result = (struct sim_result){.stats = *stats};
    if (answered == 0) {
        return;
    }

    uint64_t batches = 0;
    for (size_t size = 1; size <= BATCH_MAX_SIZE; size++) {
        batches += stats->batches[size];
    }
    result->per_second = (double)answered * (double)SECOND / (double)sim->now;
    result->beside_per_second =
        (double)sim->sources[1].answered * (double)SECOND / (double)sim->now;
    result->utilisation = (double)stats->busy / (double)sim->now / sim->setup->config.workers;
    result->cpu_time = (double)(stats->busy + sim->overhead) / (double)stats->served;
    result->per_batch = (double)stats->served / (double)batches;
    result->per_pass = (double)stats->served / (double)(stats->plain_passes + stats->tree_passes);

    double total = 0;
    for (size_t i = 0; i < answered; i++) {
        total += (double)sim->latencies[i];
    }
    sort_times(sim->latencies, answered);
    result->mean = (uint64_t)(total / (double)answered);
    result->p50 = sim->latencies[answered / 2];
    result->p90 = sim->latencies[answered * 9 / 10];
    result->p99 = sim->latencies[answered * 99 / 100];
    result->max = sim->latencies[answered - 1];
}

static bool open_source(struct sim *sim, struct source *source, const struct sim_load *load,
                        uint32_t seed)
{
    link_init(&source->unused);
    if (load->machine == NULL) {
        return true;
    }
    source->load = load;
    source->arrivals = (struct arrivals){
        .pattern = load->pattern,
        .members = (unsigned)load->machine->workload.size,
        .per_second = load->rate,
        .random = {0x330e, (unsigned short)seed, (unsigned short)(seed >> 16)},
    };

    /* An open loop never runs out of requests: the scheduler refuses first. */
    const struct sched_config *config = &sim->setup->config;
    size_t most = config->max_queued + (size_t)config->workers * BATCH_MAX_REQUESTS + 1;
    size_t request_count = load->concurrency > 0 ? load->concurrency : most;
    source->requests = calloc(request_count, sizeof *source->requests);
    if (source->requests == NULL) {
        return false;
    }
    for (size_t i = 0; i < request_count; i++) {
        source->requests[i].source = source;
        list_append(&source->unused, &source->requests[i].sched.link);
    }
    source->queue = scheduler_add_queue(sim->scheduler, &load->machine->workload);
    return source->queue != NULL;
}

static bool prepare(struct sim *sim)
{
    const struct sim_setup *setup = sim->setup;
    sim->workers = calloc(setup->config.workers, sizeof *sim->workers);
    sim->latencies = calloc(setup->requests, sizeof *sim->latencies);
    sim->scheduler = scheduler_new(&setup->config);
    if (sim->workers == NULL || sim->latencies == NULL || sim->scheduler == NULL) {
        return false;
    }
    for (size_t i = 0; i < setup->config.workers; i++) {
        sim->workers[i].done_at = SCHEDULER_NEVER;
    }
    return open_source(sim, &sim->sources[0], &setup->load, setup->seed) &&
           open_source(sim, &sim->sources[1], &setup->beside, ~setup->seed);
}

bool sim_run(const struct sim_setup *setup, struct sim_result *result)
{
    struct sim sim = {.setup = setup};
    bool ready = prepare(&sim);
    if (ready) {
        for (uint64_t next = 0; next != SCHEDULER_NEVER; next = step(&sim)) {
            sim.now = next;
        }
        summarise(&sim, result);
    }
    for (size_t i = 0; i < SOURCES; i++) {
        if (sim.sources[i].queue != NULL) {
            sched_queue_release(sim.sources[i].queue);
        }
        free(sim.sources[i].requests);
    }
    scheduler_free(sim.scheduler);
    free(sim.latencies);
    free(sim.workers);
    return ready;
}
