#include "cli/exporter/exporter_metrics.h"

#include <jansson.h>

#include "cli/status_json.h"

enum {
    FAMILY_LABEL_DIGITS = 16
};

#define TO_SECONDS 1e-6

/* One field of the status. Rows without help go on with the metric above, under other labels. */
struct metric {
    const char *field;
    const char *name;
    const char *labels;
    const char *type;
    double scale;
    const char *help;
};

static const struct metric daemon_metrics[] = {
    {"uptime_us", "uptime_seconds", "", "gauge", TO_SECONDS, "Time since the daemon started."},
    {"cpu_us", "cpu_seconds_total", "", "counter", TO_SECONDS, "CPU time of the daemon."},
    {"baseline_cpu_us", "baseline_cpu_seconds_total", "", "counter", TO_SECONDS,
     "CPU time that OpenSSL on this host would have spent on the same requests."},
    {"busy_us", "busy_seconds_total", "", "counter", TO_SECONDS, "Workers' time in passes."},
    {"workers", "workers", "", "gauge", 1, "Worker threads."},
    {"memory_locked", "memory_locked", "", "gauge", 1, "1 if all secrets are kept out of swap."},
    {"keys", "keys", "", "gauge", 1, "Keys in service."},
    {"retiring_keys", "retiring_keys", "", "gauge", 1, "Removed keys in their grace period."},
    {"retiring_keys_in_use", "retiring_keys_in_use", "", "gauge", 1,
     "Keys in their grace period that were used after their removal."},
    {"retiring_key_requests", "retiring_key_requests_total", "", "counter", 1,
     "Requests for keys in their grace period."},
    {"key_problems", "key_problems", "", "gauge", 1, "Key files that the last load could not use."},
    {"reloads", "reloads_total", "", "counter", 1, "Reloads of the config and keys."},
    {"reloads_failed", "reloads_failed_total", "", "counter", 1, "Reloads that changed nothing."},
    {"faults", "faults_total", "", "counter", 1, "Results that failed their check."},
    {"connections", "connections", "", "gauge", 1, "Open connections."},
    {"connections_accepted", "connections_accepted_total", "", "counter", 1,
     "Connections accepted."},
    {"connections_refused", "connections_refused_total", "", "counter", 1,
     "Connections refused at a limit."},
    {"connections_dropped", "connections_dropped_total", "", "counter", 1,
     "Connections closed for a bad or stalled frame, or unread answers."},
    {"in_flight", "requests_in_flight", "", "gauge", 1, "Requests read and not yet answered."},
    {"queued", "requests_queued", "", "gauge", 1, "Requests that wait for a pass."},
    {"signs", "requests_total", "{operation=\"sign\"}", "counter", 1, "Requests in passes."},
    {"decrypts", "requests_total", "{operation=\"decrypt\"}", "counter", 1, NULL},
    {"premasters", "requests_total", "{operation=\"premaster\"}", "counter", 1, NULL},
    {"plain_passes", "passes_total", "{kind=\"plain\"}", "counter", 1, "Passes run."},
    {"tree_passes", "passes_total", "{kind=\"tree\"}", "counter", 1, NULL},
    {"lanes_used", "lanes_used_total", "", "counter", 1, "Lanes that carried work."},
    {"lanes_offered", "lanes_offered_total", "", "counter", 1, "Lanes of all passes."},
};

static const struct metric family_metrics[] = {
    {"keys", "family_keys", "", "gauge", 1, "A family's keys in service."},
    {"queued", "family_requests_queued", "", "gauge", 1, "A family's requests that wait."},
    {"requests", "family_requests_total", "", "counter", 1, "A family's requests in passes."},
    {"errors", "family_errors_total", "", "counter", 1, "A family's requests that failed."},
};

static double element(const json_t *array, size_t index)
{
    return json_number_value(json_array_get(array, index));
}

static void describe(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP batchrsa_%s %s\n# TYPE batchrsa_%s %s\n", name, help, name, type);
}

/* The value is valid UTF-8, as all JSON is, but a file's name may hold any character. */
static void label(FILE *out, const char *before, const char *value)
{
    fprintf(out, "%s=\"", before);
    for (; *value != '\0'; value++) {
        if (*value == '"' || *value == '\\' || *value == '\n') {
            fputc('\\', out);
        }
        fputc(*value == '\n' ? 'n' : *value, out);
    }
    fputc('"', out);
}

static void write_daemon(FILE *out, json_t *status)
{
    describe(out, "info", "gauge", "The daemon's release and expert settings.");
    label(out, "batchrsa_info{version", status_text(status, "version"));
    label(out, ",kernel", status_text(status, "kernel"));
    label(out, ",tree", status_text(status, "tree"));
    label(out, ",policy", status_text(status, "policy"));
    fputs("} 1\n", out);

    for (size_t i = 0; i < sizeof daemon_metrics / sizeof daemon_metrics[0]; i++) {
        const struct metric *metric = &daemon_metrics[i];
        if (json_object_get(status, metric->field) == NULL) {
            continue;
        }
        if (metric->help != NULL) {
            describe(out, metric->name, metric->type, metric->help);
        }
        fprintf(out, "batchrsa_%s%s %.15g\n", metric->name, metric->labels,
                status_figure(status, metric->field) * metric->scale);
    }
}

static void write_errors(FILE *out, json_t *status)
{
    describe(out, "errors_total", "counter", "Requests answered with an error.");
    const char *error = NULL;
    json_t *count = NULL;
    json_object_foreach(json_object_get(status, "errors"), error, count)
    {
        label(out, "batchrsa_errors_total{error", error);
        fprintf(out, "} %.15g\n", json_number_value(count));
    }
}

static void bucket(FILE *out, const char *name, double bound, double count)
{
    fprintf(out, "batchrsa_%s_bucket{le=\"%.9g\"} %.15g\n", name, bound, count);
}

static void end_histogram(FILE *out, const char *name, double count, double sum)
{
    fprintf(out, "batchrsa_%s_bucket{le=\"+Inf\"} %.15g\n", name, count);
    fprintf(out, "batchrsa_%s_sum %.15g\n", name, sum);
    fprintf(out, "batchrsa_%s_count %.15g\n", name, count);
}

static void write_batch_sizes(FILE *out, const json_t *status)
{
    const json_t *counts = json_object_get(status, "batch_sizes");
    double batches = 0;
    double requests = 0;
    describe(out, "batch_size", "histogram", "Requests in a batch.");
    for (size_t size = 1; size <= json_array_size(counts); size++) {
        batches += element(counts, size - 1);
        requests += element(counts, size - 1) * (double)size;
        bucket(out, "batch_size", (double)size, batches);
    }
    end_histogram(out, "batch_size", batches, requests);
}

static void write_waits(FILE *out, const json_t *status)
{
    const json_t *bounds = json_object_get(status, "wait_bounds_us");
    const json_t *counts = json_object_get(status, "wait_counts");
    double requests = 0;
    describe(out, "wait_seconds", "histogram", "Time from a request's arrival to its pass.");
    for (size_t i = 0; i < json_array_size(counts); i++) {
        requests += element(counts, i);
        if (i < json_array_size(bounds)) {
            bucket(out, "wait_seconds", element(bounds, i) * TO_SECONDS, requests);
        }
    }
    end_histogram(out, "wait_seconds", requests, status_figure(status, "wait_us") * TO_SECONDS);
}

static void begin_family(FILE *out, const char *name, const json_t *family)
{
    fprintf(out, "batchrsa_%s{family=\"%.*s\"", name, FAMILY_LABEL_DIGITS,
            status_text(family, "id"));
}

static void write_families(FILE *out, const json_t *families)
{
    describe(out, "family_info", "gauge", "A family's first file, type, kernel and shape.");
    for (size_t i = 0; i < json_array_size(families); i++) {
        const json_t *family = json_array_get(families, i);
        begin_family(out, "family_info", family);
        label(out, ",name", status_text(family, "name"));
        label(out, ",type", status_text(family, "type"));
        label(out, ",kernel", status_text(family, "kernel"));
        fprintf(out, ",bits=\"%g\",primes=\"%g\"} 1\n", status_figure(family, "bits"),
                status_figure(family, "primes"));
    }
    for (size_t row = 0; row < sizeof family_metrics / sizeof family_metrics[0]; row++) {
        const struct metric *metric = &family_metrics[row];
        describe(out, metric->name, metric->type, metric->help);
        for (size_t i = 0; i < json_array_size(families); i++) {
            const json_t *family = json_array_get(families, i);
            begin_family(out, metric->name, family);
            fprintf(out, "} %.15g\n", status_figure(family, metric->field) * metric->scale);
        }
    }
}

/* Up to half are the failing, and the rest the busiest. NULL if memory is short. */
static json_t *choose_families(const json_t *families, size_t limit)
{
    size_t failing = status_count_having(families, "errors");
    size_t half = (limit + 1) / 2;
    json_t *chosen = status_rank(families, "errors", failing < half ? failing : half);
    json_t *busiest = status_rank(families, "requests", limit);
    size_t first_busy = json_array_size(chosen);
    for (size_t i = 0; i < json_array_size(busiest) && json_array_size(chosen) < limit; i++) {
        json_t *family = json_array_get(busiest, i);
        bool taken = false;
        for (size_t j = 0; j < first_busy; j++) {
            taken |= json_array_get(chosen, j) == family;
        }
        if (!taken) {
            json_array_append(chosen, family);
        }
    }
    json_decref(busiest);
    return chosen;
}

static void write_gauge(FILE *out, const char *name, const char *help, size_t value)
{
    describe(out, name, "gauge", help);
    fprintf(out, "batchrsa_%s %zu\n", name, value);
}

static void write_some_families(FILE *out, const json_t *families, size_t limit)
{
    json_t *chosen = choose_families(families, limit);
    write_gauge(out, "families", "Families in service or retiring.", json_array_size(families));
    write_gauge(out, "families_omitted", "Families without series of their own.",
                json_array_size(families) - json_array_size(chosen));
    write_gauge(out, "families_with_errors", "Families of which a request has ever failed.",
                status_count_having(families, "errors"));
    write_families(out, chosen);
    json_decref(chosen);
}

enum batchrsa_error metrics_write(FILE *out, batchrsa_client *client, size_t max_families)
{
    json_t *status = NULL;
    enum batchrsa_error error = status_fetch(client, &status);
    describe(out, "up", "gauge", "1 if the daemon answered this scrape.");
    fprintf(out, "batchrsa_up %d\n", error == BATCHRSA_OK);
    if (error == BATCHRSA_OK || error == BATCHRSA_ERROR_NO_PERMISSION) {
        describe(out, "socket_ok", "gauge", "0 if the socket or its folder shuts callers out.");
        fprintf(out, "batchrsa_socket_ok %d\n",
                error == BATCHRSA_OK && status_text(status, "socket_problem")[0] == '\0');
    }
    if (error == BATCHRSA_OK) {
        write_daemon(out, status);
        if (!status_is_remote(status)) {
            write_errors(out, status);
            write_batch_sizes(out, status);
            write_waits(out, status);
        }
        write_some_families(out, json_object_get(status, "families"), max_families);
        json_decref(status);
    }
    return error;
}
