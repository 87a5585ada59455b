#include "loadgen/report.h"

#include <math.h>

#include "common/units.h"

static void set_count(json_t *report, const char *name, uint64_t count)
{
    json_object_set_new(report, name, json_integer((json_int_t)count));
}

static void set_real(json_t *report, const char *name, double value)
{
    json_object_set_new(report, name, json_real(round(value * 1000) / 1000));
}

static void set_microseconds(json_t *report, const char *name, double nanoseconds, uint64_t count)
{
    set_real(report, name, count > 0 ? nanoseconds / (double)count / (double)MICROSECOND : 0);
}

static void set_latencies(json_t *report, const struct histogram *latency)
{
    static const struct {
        const char *name;
        double fraction;
    } percentiles[] = {{"p50_us", 0.5}, {"p90_us", 0.9}, {"p99_us", 0.99}, {"p999_us", 0.999}};

    set_microseconds(report, "mean_us", latency->sum, latency->count);
    for (size_t i = 0; i < sizeof percentiles / sizeof percentiles[0]; i++) {
        uint64_t value = histogram_percentile(latency, percentiles[i].fraction);
        set_microseconds(report, percentiles[i].name, (double)value, 1);
    }
    set_microseconds(report, "max_us", (double)latency->max, 1);
}

json_t *report_new(const struct run *run, const struct options *options)
{
    json_t *report = json_object();
    uint64_t ok = run->latency.count;
    double seconds = (double)run->elapsed / (double)SECOND;
    if (run->rate > 0) {
        set_real(report, "rate", run->rate);
        json_object_set_new(report, "fell_behind", json_boolean(run->fell_behind));
    } else {
        set_count(report, "concurrency", options->concurrency);
    }
    set_count(report, "ok", ok);
    set_count(report, "failed", run->failed);
    set_count(report, "wrong", run->failures[FAILURE_WRONG]);
    set_count(report, "overloaded", run->failures[FAILURE_OVERLOADED]);
    set_count(report, "timed_out", run->failures[FAILURE_TIMED_OUT]);
    json_object_set(report, "errors", run->causes);
    json_object_set_new(report, "seconds", json_real(seconds));
    set_real(report, "per_second", (double)ok / seconds);
    set_latencies(report, &run->latency);
    set_microseconds(report, "loadgen_cpu_us", (double)run->own_cpu, run->started);
    if (run->daemon_cpu != 0) {
        set_microseconds(report, "daemon_cpu_us", (double)run->daemon_cpu, ok);
    }
    if (options->tls.address != NULL) {
        json_object_set(report, "exponents", run->exponents);
    }
    if (options->tls.cooperative.modes != 0) {
        json_object_set(report, "terms", run->terms);
    }
    return report;
}

static double figure(const json_t *report, const char *name)
{
    return json_number_value(json_object_get(report, name));
}

static void print_counts(const char *title, json_t *counts)
{
    for (void *at = json_object_iter(counts); at != NULL; at = json_object_iter_next(counts, at)) {
        printf("%-12s%s: %.0f\n", title, json_object_iter_key(at),
               json_number_value(json_object_iter_value(at)));
        title = "";
    }
}

void report_print(json_t *report)
{
    printf("Requests    %.0f ok, %.0f failed in %.2f s\n", figure(report, "ok"),
           figure(report, "failed"), figure(report, "seconds"));
    print_counts("Failures", json_object_get(report, "errors"));
    if (figure(report, "ok") == 0) {
        return;
    }
    printf("Rate        %.0f a second\n", figure(report, "per_second"));
    printf("Latency     p50 %.0f us, p90 %.0f us, p99 %.0f us, p99.9 %.0f us, max %.0f us\n",
           figure(report, "p50_us"), figure(report, "p90_us"), figure(report, "p99_us"),
           figure(report, "p999_us"), figure(report, "max_us"));
    printf("CPU time    ");
    if (figure(report, "daemon_cpu_us") > 0) {
        printf("daemon %.1f us, ", figure(report, "daemon_cpu_us"));
    }
    printf("load generator %.1f us a request\n", figure(report, "loadgen_cpu_us"));
    print_counts("Exponents", json_object_get(report, "exponents"));
    print_counts("Terms", json_object_get(report, "terms"));
}

void report_print_step(json_t *report, bool with_heading)
{
    static const char *const columns[] = {"rate",   "per_second", "failed", "overloaded",
                                          "p50_us", "p90_us",     "p99_us", "max_us"};
    enum {
        COLUMN_COUNT = sizeof columns / sizeof columns[0]
    };

    for (size_t i = 0; with_heading && i < COLUMN_COUNT; i++) {
        printf("%10s%c", columns[i], i + 1 < COLUMN_COUNT ? ' ' : '\n');
    }
    for (size_t i = 0; i < COLUMN_COUNT; i++) {
        printf("%10.0f%c", figure(report, columns[i]), i + 1 < COLUMN_COUNT ? ' ' : '\n');
    }
    fflush(stdout);
}
