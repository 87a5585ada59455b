#include "cli/sim/report.h"

#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "cli/sim/papers.h"
#include "common/units.h"
#include "sched/batch_size.h"

static const enum policy POLICIES[] = {POLICY_ADAPTIVE, POLICY_FIXED, POLICY_DEADLINE};

static const struct {
    const char *field;
    const char *label;
} KEY_KINDS[SIM_KEY_KINDS] = {
    [SIM_ORDINARY_KEY] = {"ordinary", "batchrsa, ordinary key"},
    [SIM_THREE_PRIMES] = {"three_primes", "batchrsa, three primes"},
    [SIM_FAMILY] = {"family", "batchrsa, family"},
};

static constexpr double MAX_COMPARED_WORKERS = 1024;

static double microseconds(uint64_t time)
{
    return (double)time / (double)MICROSECOND;
}

static unsigned largest_size(const struct sim_setup *setup)
{
    unsigned cap = setup->config.batch != 0 ? setup->config.batch : BATCH_MAX_SIZE;
    return (unsigned)MIN(setup->load.machine->workload.size, cap);
}

/* At full passes of the size that has the most throughput. */
static json_t *report_machine(const struct sim_setup *setup)
{
    const struct machine *machine = setup->load.machine;
    unsigned width = machine->workload.shape.width;
    double times[BATCH_MAX_SIZE + 1] = {0};
    for (unsigned size = 1; size <= largest_size(setup); size++) {
        times[size] = (double)machine->pass_time[size][width];
    }
    unsigned size = batch_size_fastest(largest_size(setup), times);
    double capacity = (double)SECOND * size * width * setup->config.workers / times[size];

    return json_pack("{ss si si sf sf sf}", "kernel", machine->workload.shape.kernel, "batch_size",
                     (int)size, "batches", (int)width, "pass_us",
                     microseconds(machine->pass_time[size][width]), "lone_us",
                     microseconds(machine->pass_time[1][1]), "capacity", capacity);
}

static json_t *report_policy(struct sim_setup setup, enum policy policy)
{
    struct sim_result result;
    setup.config.policy = policy;
    if (!sim_run(&setup, &result)) {
        return NULL;
    }
    return json_pack("{ss sf sf sf sf sf sf sf sf sf sf}", "policy", policy_names[policy], "cpu_us",
                     result.cpu_time / (double)MICROSECOND, "per_second", result.per_second,
                     "refused", (double)result.stats.shed / (double)setup.requests, "per_batch",
                     result.per_batch, "per_pass", result.per_pass, "utilisation",
                     result.utilisation, "mean_us", microseconds(result.mean), "p50_us",
                     microseconds(result.p50), "p90_us", microseconds(result.p90), "p99_us",
                     microseconds(result.p99));
}

static json_t *finite_or_null(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

/* The papers have one server, so each worker is given an equal share of the rate. */
static json_t *report_papers(const struct sim_setup *setup, const struct machine_key *key)
{
    unsigned fixed_size = largest_size(setup);
    double rate = setup->load.rate / 1e6 / setup->config.workers;
    struct papers_server server = {
        .bits = key->bits,
        .min_exponent = key->min_exponent,
        .largest = MIN(fixed_size, batch_size_for_bits(key->bits)),
        .rsa_time = microseconds(setup->load.machine->pass_time[1][1]),
    };
    unsigned size = papers_batch_size(&server, rate, microseconds(setup->config.max_wait));
    double requests = papers_requests_for_batch(fixed_size, key->count);

    return json_pack("{s{si sf sf} s{si so} s{so}}", "fixed", "batch_size", (int)fixed_size,
                     "requests_for_batch", requests, "gather_us", requests * 1e6 / setup->load.rate,
                     "deadline", "batch_size", (int)size, "mean_us",
                     finite_or_null(papers_response_time(&server, rate, MAX(size, 1))), "unbatched",
                     "mean_us", finite_or_null(papers_response_time(&server, rate, 1)));
}

/* One of `daemons` that have an equal part of the rate each. */
static json_t *report_daemons(struct sim_setup setup, unsigned daemons)
{
    struct sim_result result;
    double rate = setup.load.rate;
    setup.load.rate /= daemons;
    if (!sim_run(&setup, &result)) {
        return NULL;
    }
    double cpu = result.cpu_time / (double)MICROSECOND;
    return json_pack("{si sf sf sf sf sf sf}", "daemons", (int)daemons, "refused",
                     (double)result.stats.shed / (double)setup.requests, "per_pass",
                     result.per_pass, "cpu_us", cpu, "cores", cpu * rate / 1e6, "p50_us",
                     microseconds(result.p50), "p99_us", microseconds(result.p99));
}

static json_t *report_pooling(const struct sim_setup *setup, unsigned web_servers)
{
    /* Each web server takes the members in turn, but they are not in step with each other. */
    struct sim_setup pooled = *setup;
    if (pooled.load.pattern == PATTERN_STEADY) {
        pooled.load.pattern = PATTERN_RANDOM;
    }
    return json_pack("{so so}", "apart", report_daemons(*setup, web_servers), "pooled",
                     report_daemons(pooled, 1));
}

static double number(const json_t *object, const char *name)
{
    return json_number_value(json_object_get(object, name));
}

/* It uses enough workers to serve the rate unbatched, so that no request is rejected. */
static json_t *report_key_kind(struct sim_setup setup, const struct machine *machine,
                               double baseline_cores)
{
    double unbatched_cores = setup.load.rate * (double)machine->pass_time[1][1] / (double)SECOND;
    setup.config.workers = (unsigned)MIN(ceil(2 * unbatched_cores), MAX_COMPARED_WORKERS);
    setup.config.workers = MAX(setup.config.workers, 2);
    setup.config.policy = POLICY_ADAPTIVE;
    setup.load.machine = machine;
    struct sim_result result;
    if (!sim_run(&setup, &result)) {
        return nullptr;
    }
    double cores = result.cpu_time * setup.load.rate / (double)SECOND;
    return json_pack("{sf sf sf sf sf}", "cores", cores, "saving", 1 - cores / baseline_cores,
                     "cpu_us", result.cpu_time / (double)MICROSECOND, "p50_us",
                     microseconds(result.p50), "p99_us", microseconds(result.p99));
}

static json_t *report_cores(struct sim_setup setup, const struct report_options *options,
                            double rate)
{
    setup.load.rate = rate;
    setup.load.concurrency = 0;
    double openssl_us = microseconds(options->compared[SIM_ORDINARY_KEY]->openssl_time);
    double baseline_cores = openssl_us * rate / 1e6;
    json_t *report = json_pack("{sf si s{sf sf}}", "rate", rate, "bits", (int)options->key.bits,
                               "openssl", "cores", baseline_cores, "cpu_us", openssl_us);
    for (size_t kind = 0; kind < SIM_KEY_KINDS; kind++) {
        const struct machine *machine = options->compared[kind];
        if (machine != nullptr &&
            json_object_set_new(report, KEY_KINDS[kind].field,
                                report_key_kind(setup, machine, baseline_cores)) != 0) {
            json_decref(report);
            return nullptr;
        }
    }
    return report;
}

json_t *sim_report(const struct sim_setup *setup, const struct report_options *options)
{
    json_t *policies = json_array();
    for (size_t i = 0; i < sizeof POLICIES / sizeof POLICIES[0]; i++) {
        if (json_array_append_new(policies, report_policy(*setup, POLICIES[i])) != 0) {
            json_decref(policies);
            return NULL;
        }
    }
    /* In a closed loop, the rate is what the default policy reaches. */
    double rate = setup->load.concurrency == 0 ? setup->load.rate
                                               : number(json_array_get(policies, 0), "per_second");
    return json_pack(
        "{so so so so so}", "cores", report_cores(*setup, options, rate), "machine",
        report_machine(setup), "policies", policies, "papers",
        options->include_papers ? report_papers(setup, &options->key) : json_null(), "pooling",
        options->web_servers != 0 ? report_pooling(setup, options->web_servers) : json_null());
}

static const char *text(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

static void print_mean(const json_t *prediction)
{
    if (json_is_null(json_object_get(prediction, "mean_us"))) {
        puts("cannot keep up");
    } else {
        printf("mean %.2f ms\n", number(prediction, "mean_us") / 1e3);
    }
}

static void print_papers(const json_t *papers)
{
    const json_t *fixed = json_object_get(papers, "fixed");
    const json_t *deadline = json_object_get(papers, "deadline");

    puts("\nThe papers' predictions, for a server without lanes:");
    printf("fixed      a batch of %.0f needs %.2f requests at random, or %.2f ms (Shacham and "
           "Boneh)\n",
           number(fixed, "batch_size"), number(fixed, "requests_for_batch"),
           number(fixed, "gather_us") / 1e3);
    if (number(deadline, "batch_size") == 0) {
        puts("deadline   no batch size is stable, by the cubic cost formula (Qi et al.)");
    } else {
        printf("deadline   batch size %.0f, by the cubic cost formula (Qi et al.): ",
               number(deadline, "batch_size"));
        print_mean(deadline);
    }
    fputs("unbatched  an M/D/1 queue: ", stdout);
    print_mean(json_object_get(papers, "unbatched"));
}

static void print_daemons(const json_t *pooling, const char *name)
{
    const json_t *row = json_object_get(pooling, name);
    printf("%-8s %9.0f %7.1f%% %6.1f %7.0f %6.2f %8.2f %8.2f\n", name, number(row, "daemons"),
           100 * number(row, "refused"), number(row, "per_pass"), number(row, "cpu_us"),
           number(row, "cores"), number(row, "p50_us") / 1e3, number(row, "p99_us") / 1e3);
}

static void print_pooling(const json_t *pooling)
{
    puts("\nA daemon on each web server, or one key server for all (without the network's time):");
    printf("%-8s %9s %8s %6s %7s %6s %8s %8s\n", "", "daemons", "refused", "pass", "CPU us",
           "cores", "p50 ms", "p99 ms");
    print_daemons(pooling, "apart");
    print_daemons(pooling, "pooled");
}

static void print_cores(const json_t *cores)
{
    const json_t *openssl = json_object_get(cores, "openssl");
    printf("Cores needed for %.6g RSA-%.0f operations a second:\n\n", number(cores, "rate"),
           number(cores, "bits"));
    printf("%-23s %7s %7s %7s %8s %8s\n", "", "cores", "CPU us", "saving", "p50 ms", "p99 ms");
    printf("%-23s %7.2f %7.0f\n", "OpenSSL, ordinary key", number(openssl, "cores"),
           number(openssl, "cpu_us"));
    for (size_t kind = 0; kind < SIM_KEY_KINDS; kind++) {
        const json_t *row = json_object_get(cores, KEY_KINDS[kind].field);
        if (row != nullptr) {
            printf("%-23s %7.2f %7.0f %6.0f%% %8.2f %8.2f\n", KEY_KINDS[kind].label,
                   number(row, "cores"), number(row, "cpu_us"), 100 * number(row, "saving"),
                   number(row, "p50_us") / 1e3, number(row, "p99_us") / 1e3);
        }
    }
    putchar('\n');
}

void sim_report_print(const json_t *report)
{
    print_cores(json_object_get(report, "cores"));
    const json_t *machine = json_object_get(report, "machine");
    printf("Kernel %s: a lone request takes %.2f ms, and a pass of %.0f x %.0f takes %.2f ms.\n",
           text(machine, "kernel"), number(machine, "lone_us") / 1e3, number(machine, "batches"),
           number(machine, "batch_size"), number(machine, "pass_us") / 1e3);
    printf("Capacity with full passes: %.0f requests a second.\n\n", number(machine, "capacity"));

    printf("%-8s %9s %8s %6s %6s %5s %8s %8s %8s %8s\n", "policy", "served/s", "refused", "batch",
           "pass", "busy", "mean ms", "p50 ms", "p90 ms", "p99 ms");
    const json_t *policies = json_object_get(report, "policies");
    for (size_t i = 0; i < json_array_size(policies); i++) {
        const json_t *row = json_array_get(policies, i);
        printf("%-8s %9.1f %7.1f%% %6.1f %6.1f %4.0f%% %8.2f %8.2f %8.2f %8.2f\n",
               text(row, "policy"), number(row, "per_second"), 100 * number(row, "refused"),
               number(row, "per_batch"), number(row, "per_pass"), 100 * number(row, "utilisation"),
               number(row, "mean_us") / 1e3, number(row, "p50_us") / 1e3,
               number(row, "p90_us") / 1e3, number(row, "p99_us") / 1e3);
    }

    const json_t *pooling = json_object_get(report, "pooling");
    if (!json_is_null(pooling)) {
        print_pooling(pooling);
    }
    const json_t *papers = json_object_get(report, "papers");
    if (!json_is_null(papers)) {
        print_papers(papers);
    }
}
