/* batchrsa status: what the daemon holds and how it is doing. */
#include <stdio.h>
#include <stdlib.h>

#include "cli/cli.h"
#include "cli/remote.h"
#include "cli/status_families.h"
#include "cli/status_json.h"

static const char help[] =
    "Usage: batchrsa status [--json] [--socket PATH] [--timeout TIME] [NAME]\n"
    "Shows the CPU time saved against OpenSSL, the daemon's queues, batch sizes, waits and "
    "errors,\n"
    "and its busiest and failing families. NAME shows one: it is a key's name, as given to "
    "import,\n"
    "its file or directory, or 8 or more digits of its family's id. Counts run from the daemon's\n"
    "start.\n"
    "\n"
    "  --json          print one JSON object, with every figure and family\n"
    "  --socket PATH   the daemon's socket (else $BATCHRSA_SOCKET, else the default)\n"
    "  --timeout TIME  how long to wait for the daemon (5s)\n";

static double per(double part, double whole)
{
    return whole > 0 ? part / whole : 0;
}

static void print_uptime(const json_t *status)
{
    long long up = status_count(status, "uptime_us") / 1000000;
    printf("up %lldd %02lld:%02lld:%02lld\n", up / 86400, up / 3600 % 24, up / 60 % 60, up % 60);
}

static void print_cpu_saving(const json_t *status)
{
    double used = status_figure(status, "cpu_us") / 1e6;
    double baseline = status_figure(status, "baseline_cpu_us") / 1e6;
    printf("CPU          %.3f s used, OpenSSL would use %.3f s; saving %.3f s", used, baseline,
           baseline - used);
    /* A percentage below -100 says little: it is mostly the cost of the start. */
    if (used < 2 * baseline) {
        printf(" (%.0f%%)", 100 * (baseline - used) / baseline);
    }
    putchar('\n');
}

static void print_daemon(const json_t *status)
{
    printf("batchrsad %s, pid %lld, ", status_text(status, "version"), status_count(status, "pid"));
    print_uptime(status);
    print_cpu_saving(status);
    printf("Workers      %lld, %.1f%% busy; kernel %s, tree %s, policy %s\n",
           status_count(status, "workers"),
           100 * per(status_figure(status, "busy_us"),
                     status_figure(status, "uptime_us") * status_figure(status, "workers")),
           status_text(status, "kernel"), status_text(status, "tree"),
           status_text(status, "policy"));
    printf("Keys         %lld in service, %lld retiring, %lld files refused; memory %s\n",
           status_count(status, "keys"), status_count(status, "retiring_keys"),
           status_count(status, "key_problems"),
           json_is_true(json_object_get(status, "memory_locked")) ? "locked" : "not all locked");
    printf("Reloads      %lld done, %lld failed\n", status_count(status, "reloads"),
           status_count(status, "reloads_failed"));
    printf("Connections  %lld open; %lld accepted, %lld refused, %lld dropped\n",
           status_count(status, "connections"), status_count(status, "connections_accepted"),
           status_count(status, "connections_refused"),
           status_count(status, "connections_dropped"));
    printf("Queue        %lld waiting, of %lld in flight\n", status_count(status, "queued"),
           status_count(status, "in_flight"));
    printf("Done         %lld signatures, %lld decryptions, %lld premasters\n",
           status_count(status, "signs"), status_count(status, "decrypts"),
           status_count(status, "premasters"));
    printf("Passes       %lld with a tree, %lld without; %.0f%% of the lanes used\n",
           status_count(status, "tree_passes"), status_count(status, "plain_passes"),
           100 * status_figure(status, "lane_use"));
}

static void print_wait_percentile(const json_t *status, int percent)
{
    const json_t *counts = json_object_get(status, "wait_counts");
    const json_t *bounds = json_object_get(status, "wait_bounds_us");
    double total = 0;
    for (size_t i = 0; i < json_array_size(counts); i++) {
        total += json_number_value(json_array_get(counts, i));
    }
    double seen = 0;
    for (size_t i = 0; total > 0 && i < json_array_size(bounds); i++) {
        seen += json_number_value(json_array_get(counts, i));
        if (100 * seen >= percent * total) {
            printf(", %d%% under %lld us", percent, json_integer_value(json_array_get(bounds, i)));
            return;
        }
    }
}

static void print_errors(json_t *status)
{
    const char *separator = "";
    const char *name = NULL;
    json_t *value = NULL;
    fputs("Errors       ", stdout);
    json_object_foreach(json_object_get(status, "errors"), name, value)
    {
        if (json_integer_value(value) > 0) {
            printf("%s%lld %s", separator, json_integer_value(value), name);
            separator = ", ";
        }
    }
    const char *problem = status_text(status, "socket_problem");
    if (problem[0] != '\0') {
        printf("%scallers that cannot open the socket are not counted\nSocket       PROBLEM: %s\n",
               separator, problem);
    } else {
        puts(separator[0] == '\0' ? "none" : "");
    }
    if (status_count(status, "faults") > 0) {
        printf("Faults       %lld results failed their check: suspect the hardware\n",
               status_count(status, "faults"));
    }
}

/* It comes from whichever key server HAProxy chose. */
static void print_key_server(const json_t *status)
{
    printf("batchrsad %s on a key server, ", status_text(status, "version"));
    print_uptime(status);
    printf("Client       %s, which is shown its own keys and no totals\n",
           status_text(status, "client"));
    printf("Workers      %lld; kernel %s, tree %s, policy %s\n", status_count(status, "workers"),
           status_text(status, "kernel"), status_text(status, "tree"),
           status_text(status, "policy"));
    printf("Keys         %lld in service, %lld retiring\n", status_count(status, "keys"),
           status_count(status, "retiring_keys"));
}

static void print_summary(json_t *status)
{
    if (status_is_remote(status)) {
        print_key_server(status);
    } else {
        print_daemon(status);
        families_print_batches(status);
        printf("Waits        mean %.0f us", status_figure(status, "mean_wait_us"));
        print_wait_percentile(status, 50);
        print_wait_percentile(status, 99);
        putchar('\n');
        print_errors(status);
    }
    families_print_types(json_object_get(status, "families"));
    families_print_table(json_object_get(status, "families"));
}

/* The name may be NULL. */
static int show(json_t *status, const char *name, bool as_json)
{
    if (name != NULL) {
        json_t *named = families_named(json_object_get(status, "families"), name);
        json_object_set_new(status, "families", named);
        if (json_array_size(named) == 0) {
            return cli_fail("no key that this caller may see has the name, file or family '%s'",
                            name);
        }
    }
    if (as_json) {
        json_dumpf(status, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
        putchar('\n');
    } else if (name != NULL) {
        families_print_each(json_object_get(status, "families"));
    } else {
        print_summary(status);
    }
    return EXIT_SUCCESS;
}

int cli_status(int argc, char **argv)
{
    static const struct option options[] = {
        {"json", no_argument, NULL, 'j'},
        {"socket", required_argument, NULL, 's'},
        {"timeout", required_argument, NULL, 't'},
        {0},
    };
    struct remote remote = {0};
    bool as_json = false;
    for (int option = 0; (option = cli_option(argc, argv, options, help)) != -1;) {
        if (option == 'j') {
            as_json = true;
        } else if (option == 's') {
            remote.socket = optarg;
        } else {
            remote.timeout_ms = parse_timeout(optarg);
        }
    }
    const char *name = optind < argc ? argv[optind++] : NULL;
    cli_no_operands(argc, argv);

    batchrsa_client *client = remote_open(&remote, "no status", remote.socket);
    if (client == NULL) {
        return EXIT_FAILURE;
    }
    json_t *status = NULL;
    enum batchrsa_error error = status_fetch(client, &status);
    if (error != BATCHRSA_OK) {
        remote_explain_request("failed", client, error);
    }
    int outcome = error == BATCHRSA_OK ? show(status, name, as_json) : EXIT_FAILURE;
    json_decref(status);
    batchrsa_close(client);
    return outcome;
}
