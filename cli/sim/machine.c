#include "cli/sim/machine.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <openssl/evp.h>

#include "cli/sim/overhead.h"
#include "cli/sim/papers.h"
#include "common/units.h"
#include "keys/baseline.h"
#include "rsa/batch/batch.h"
#include "rsa/key/generate.h"

enum {
    SWEEPS = 9, /* the first is slow: it makes the plans */
};

struct timing {
    struct batch_worker *worker;
    struct prepared *prepared;
    size_t bytes;
};

static int compare_times(const void *left, const void *right)
{
    uint64_t one = *(const uint64_t *)left;
    uint64_t other = *(const uint64_t *)right;
    return (one > other) - (one < other);
}

void sort_times(uint64_t *times, size_t count)
{
    qsort(times, count, sizeof *times, compare_times);
}

struct family *machine_make_family(const struct machine_key *wanted)
{
    EVP_PKEY *sources[FAMILY_MAX_BATCHABLE];
    if (!generate_family(wanted->bits, wanted->primes, wanted->min_exponent, wanted->count,
                         sources)) {
        return NULL;
    }

    struct key *keys[FAMILY_MAX_BATCHABLE];
    size_t count = 0;
    for (size_t i = 0; i < wanted->count; i++) {
        char error[KEY_ERROR_BYTES];
        keys[count] = (struct key *)rsa_key_new(sources[i], "simulated", error);
        if (keys[count] != NULL) {
            keys[count]->baseline_cost =
                count == 0 ? baseline_measure_cost(sources[i]) : keys[0]->baseline_cost;
            count++;
        }
        EVP_PKEY_free(sources[i]);
    }
    struct family *family = count == wanted->count ? family_new(keys, count) : NULL;
    for (size_t i = 0; i < count; i++) {
        key_release(keys[i]);
    }
    if (family != NULL) {
        rsa_arrange(family);
    }
    return family;
}

static uint64_t time_pass(const struct timing *timing, unsigned size, unsigned batches)
{
    static uint8_t input[KEY_MAX_BYTES];
    static uint8_t outputs[BATCH_MAX_REQUESTS][KEY_MAX_BYTES];
    memset(input + 1, 0x5a, timing->bytes - 1);

    struct batch_request items[BATCH_MAX_REQUESTS];
    for (unsigned i = 0; i < size * batches; i++) {
        items[i] = (struct batch_request){
            .prepared = timing->prepared,
            .member = i % size,
            .batch = i / size,
            .input = input,
            .output = outputs[i],
        };
    }

    uint64_t start = clock_thread_cpu();
    batch_run(timing->worker, items, (size_t)size * batches, 0);
    return clock_thread_cpu() - start;
}

static uint64_t median_of_sweeps(const uint64_t *times)
{
    uint64_t sorted[SWEEPS];
    memcpy(sorted, times, sizeof sorted);
    sort_times(sorted, SWEEPS);
    return sorted[SWEEPS / 2];
}

/* Each sweep is scaled to the typical one, so that a slow spell makes no shape look dear. */
static void time_shapes(struct machine *machine, const struct timing *timing)
{
    unsigned width = machine->workload.shape.width;
    unsigned shapes = (unsigned)MIN(machine->workload.size, BATCH_MAX_SIZE) * width;
    uint64_t times[BATCH_MAX_SIZE * BATCH_MAX_WIDTH][SWEEPS];
    uint64_t totals[SWEEPS] = {0};

    for (int sweep = 0; sweep < SWEEPS; sweep++) {
        for (unsigned shape = 0; shape < shapes; shape++) {
            times[shape][sweep] = time_pass(timing, 1 + shape / width, 1 + shape % width);
            totals[sweep] += times[shape][sweep];
        }
    }
    double typical = (double)median_of_sweeps(totals);
    for (unsigned shape = 0; shape < shapes; shape++) {
        for (int sweep = 0; sweep < SWEEPS; sweep++) {
            double share = (double)times[shape][sweep] / (double)totals[sweep];
            times[shape][sweep] = (uint64_t)(share * typical);
        }
        machine->pass_time[1 + shape / width][1 + shape % width] = median_of_sweeps(times[shape]);
    }
}

static bool time_passes(struct machine *machine, struct batch_engine *engine,
                        const struct family *family)
{
    struct timing timing = {
        .worker = batch_worker_new(),
        .prepared = prepared_new(engine, family),
        .bytes = rsa_member(family, 0)->bytes,
    };
    bool ready = timing.worker != NULL && timing.prepared != NULL;
    if (ready) {
        *machine = (struct machine){
            .workload = prepared_workload(timing.prepared),
            .wakeup_time = overhead_measure_wakeup(),
            .openssl_time = family->members[0]->baseline_cost,
        };
        time_shapes(machine, &timing);
    }
    prepared_free(timing.prepared);
    batch_worker_free(timing.worker);
    return ready;
}

const char *machine_measure(struct machine *machine, const struct machine_key *key,
                            const char *kernel)
{
    const char *error = NULL;
    struct batch_engine *engine = batch_engine_new(kernel, "inversion-free", &error);
    if (engine == NULL) {
        return error;
    }
    struct family *family = machine_make_family(key);
    if (family == NULL) {
        error = "cannot make a key family to time";
    } else if (!time_passes(machine, engine, family)) {
        error = "out of memory";
    }
    batch_engine_free(engine);
    family_free(family);
    return error;
}

void machine_from_papers(struct machine *machine, const struct machine_key *key, uint64_t rsa_time)
{
    *machine = (struct machine){.openssl_time = rsa_time};
    machine->workload = (struct workload){
        .size = key->count,
        .batchable = key->count,
        .shape = {.kernel = "papers", .lanes = key->primes, .parts = key->primes, .width = 1},
        .bits = key->bits,
    };
    for (unsigned size = 1; size <= BATCH_MAX_SIZE; size++) {
        double time = (double)rsa_time * papers_batch_cost(key->bits, key->min_exponent, size);
        machine->pass_time[size][1] = (uint64_t)time;
        machine->workload.round_estimate[size] = (uint64_t)time;
    }
}
