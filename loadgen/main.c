/* batchrsa-loadgen */
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "common/command/cli.h"
#include "loadgen/report.h"

static void prepare_process(void)
{
    /* The default slack would send each Poisson arrival 50 us late. */
    prctl(PR_SET_TIMERSLACK, 1UL);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static void print_json(const json_t *report)
{
    json_dumpf(report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(12));
    putchar('\n');
}

static json_t *measure(struct target *target, const struct options *options, double rate)
{
    struct run *run = run_load(target, options, rate);
    if (run->fell_behind) {
        cli_warn("could not send %g requests a second: this process is the bottleneck", rate);
    }
    json_t *report = report_new(run, options);
    run_free(run);
    return report;
}

static json_int_t count_of(const json_t *report, const char *name)
{
    return json_integer_value(json_object_get(report, name));
}

static json_t *sweep(struct target *target, const struct options *options)
{
    json_t *steps = json_array();
    json_int_t ok = 0;
    json_int_t failed = 0;
    for (size_t i = 0; i < options->rate_count && !run_interrupted(); i++) {
        json_t *step = measure(target, options, options->rates[i]);
        ok += count_of(step, "ok");
        failed += count_of(step, "failed");
        if (!options->json) {
            report_print_step(step, i == 0);
        }
        if (count_of(step, "wrong") > 0) {
            cli_warn("wrong answers at %g requests a second", options->rates[i]);
        }
        json_array_append_new(steps, step);
    }
    return json_pack("{sIsIso}", "ok", ok, "failed", failed, "steps", steps);
}

int main(int argc, char **argv)
{
    static struct options options;
    cli_begin("batchrsa-loadgen");
    options_parse(&options, argc, argv);
    prepare_process();
    struct target *target =
        options.tls.address != NULL ? tls_target_new(&options) : daemon_target_new(&options);
    if (target == NULL) {
        return EXIT_FAILURE;
    }
    run_catch_signals();
    json_t *report =
        options.sweep ? sweep(target, &options) : measure(target, &options, options.rates[0]);
    target->free(target);

    if (options.json) {
        print_json(report);
    } else if (!options.sweep) {
        report_print(report);
    }
    int status = report != NULL && count_of(report, "failed") == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
    json_decref(report);
    return cli_end(status);
}
