/* batchrsa simulate: the real scheduler on a virtual clock, for capacity planning. */
#include <stdio.h>
#include <stdlib.h>

#include "cli/cli.h"
#include "cli/sim/report.h"
#include "common/units.h"
#include "kernel/kinds.h"
#include "rsa/key/generate.h"
#include "rsa/key/parts.h"

static const char HELP[] =
    "Usage: batchrsa simulate (--rate R | --concurrency C) [OPTION]...\n"
    "Predicts the cores needed with and without batchrsa, then batch sizes and latency under each\n"
    "scheduling policy. It times passes on this machine with keys of its own, and needs no "
    "daemon.\n"
    "\n"
    "  --rate R          requests a second, from 0.01\n"
    "  --concurrency C   callers that each wait for their answer\n"
    "  --web-servers N   R comes from N machines: compare a daemon on each with one for all\n"
    "  --traffic KIND    steady, random, bursty, one-exponent or skewed (steady)\n"
    "  --requests N      how many to simulate (100000)\n"
    "  --seed N          for the traffic (1)\n"
    "  --round-trip T    time spent in the socket and in waking threads (100us)\n"
    "\n"
    "  --bits N          key size (2048)\n"
    "  --primes N        primes in the modulus (2)\n"
    "  --count K         keys in the family; 1 is an ordinary key (8)\n"
    "  --min-exponent E  the family's first exponent (65537)\n"
    "\n"
    "  --workers N       worker threads (1)\n"
    "  --batch-delay T   the maximum time that adaptive defers a request (2ms)\n"
    "  --max-wait T      the cap on that, and the wait of deadline (10ms)\n"
    "  --timeout T       the timeout of fixed (2ms)\n"
    "  --batch B         the batch size of fixed, and a cap for the others (16)\n"
    "  --kernel K        " KERNEL_CHOICES_TEXT " (auto)\n"
    "  --rsa-time T      time nothing: use the papers' cost formula, with T for plain RSA\n"
    "  --papers          add the papers' predictions; needs --rate\n"
    "  --json            print JSON\n";

static const struct option OPTIONS[] = {
    {"rate", required_argument, NULL, 'r'},
    {"concurrency", required_argument, NULL, 'c'},
    {"traffic", required_argument, NULL, 't'},
    {"requests", required_argument, NULL, 'n'},
    {"seed", required_argument, NULL, 's'},
    {"round-trip", required_argument, NULL, 'R'},
    {"bits", required_argument, NULL, 'b'},
    {"primes", required_argument, NULL, 'p'},
    {"count", required_argument, NULL, 'k'},
    {"min-exponent", required_argument, NULL, 'e'},
    {"workers", required_argument, NULL, 'w'},
    {"batch-delay", required_argument, NULL, 'D'},
    {"max-wait", required_argument, NULL, 'W'},
    {"timeout", required_argument, NULL, 'T'},
    {"batch", required_argument, NULL, 'B'},
    {"kernel", required_argument, NULL, 'K'},
    {"rsa-time", required_argument, NULL, 'P'},
    {"web-servers", required_argument, NULL, 'S'},
    {"papers", no_argument, NULL, 'A'},
    {"json", no_argument, NULL, 'j'},
    {0},
};

static constexpr unsigned DEFAULT_FAMILY_SIZE = 8;

struct arguments {
    struct sim_setup setup;
    struct machine_key key;
    const char *kernel;
    uint64_t rsa_time;
    unsigned web_servers; /* 0: not asked for */
    bool include_papers;
    bool json;
};

/* The bounds on rates, times and counts keep the virtual clock from wrapping round. */
static const double LEAST_RATE = 0.01;

static double read_rate(const char *text)
{
    char *end = NULL;
    double rate = strtod(text, &end);
    if (*end != '\0' || !(rate >= LEAST_RATE && rate <= 1e8)) {
        cli_bad_usage("--rate takes a number from 0.01 to 100000000, not \"%s\"", text);
    }
    return rate;
}

static uint64_t read_time(const char *flag, const char *text)
{
    uint64_t time = cli_duration(flag, text);
    if (time > 60 * SECOND) {
        cli_bad_usage("%s takes at most 60s, not \"%s\"", flag, text);
    }
    return time;
}

static void read_option(struct arguments *arguments, int option, const char *value)
{
    struct sim_setup *setup = &arguments->setup;
    switch (option) {
    case 'r':
        setup->load.rate = read_rate(value);
        break;
    case 'c':
        setup->load.concurrency = cli_number("--concurrency", value, 1, 100000);
        break;
    case 'S':
        arguments->web_servers = cli_number("--web-servers", value, 2, 100000);
        break;
    case 't':
        if (!pattern_parse(value, &setup->load.pattern)) {
            cli_bad_usage("--traffic takes steady, random, bursty, one-exponent or skewed");
        }
        break;
    case 'n':
        setup->requests = cli_number("--requests", value, 1, 10000000);
        break;
    case 's':
        setup->seed = cli_number("--seed", value, 0, UINT32_MAX);
        break;
    case 'R':
        setup->round_trip = read_time("--round-trip", value);
        break;
    case 'b':
        arguments->key.bits = cli_number("--bits", value, 1024, KEY_MAX_BITS);
        break;
    case 'p':
        arguments->key.primes = cli_number("--primes", value, 2, KEY_MAX_PRIMES);
        break;
    case 'k':
        arguments->key.count = cli_number("--count", value, 1, FAMILY_MAX_BATCHABLE);
        break;
    case 'e':
        arguments->key.min_exponent = cli_number("--min-exponent", value, 3, GENERATE_MAX_EXPONENT);
        break;
    case 'w':
        setup->config.workers = cli_number("--workers", value, 1, 1024);
        break;
    case 'D':
        setup->load.batch_delay = read_time("--batch-delay", value);
        break;
    case 'A':
        arguments->include_papers = true;
        break;
    case 'W':
        setup->config.max_wait = read_time("--max-wait", value);
        break;
    case 'T':
        setup->config.timeout = read_time("--timeout", value);
        break;
    case 'B':
        setup->config.batch = cli_number("--batch", value, 1, BATCH_MAX_SIZE);
        break;
    case 'K':
        arguments->kernel = value;
        break;
    case 'P':
        arguments->rsa_time = read_time("--rsa-time", value);
        if (arguments->rsa_time == 0) {
            cli_bad_usage("--rsa-time must be more than 0");
        }
        break;
    default:
        arguments->json = true;
    }
}

static struct arguments read_arguments(int argc, char **argv)
{
    struct arguments arguments = {
        .setup = {.round_trip = 100 * MICROSECOND, .requests = 100000, .seed = 1},
        .key = {.bits = 2048, .primes = 2, .count = DEFAULT_FAMILY_SIZE, .min_exponent = 65537},
        .kernel = "auto",
    };
    arguments.setup.load.batch_delay = SCHEDULER_DEFAULT_BATCH_DELAY;
    arguments.setup.config = sched_config_default();
    for (int option; (option = cli_option(argc, argv, OPTIONS, HELP)) != -1;) {
        read_option(&arguments, option, optarg);
    }
    cli_no_operands(argc, argv);

    if ((arguments.setup.load.rate > 0) == (arguments.setup.load.concurrency > 0)) {
        cli_bad_usage("give either --rate or --concurrency");
    }
    if (arguments.setup.load.rate < LEAST_RATE * arguments.web_servers) {
        cli_bad_usage("--web-servers needs a --rate of at least 0.01 for each");
    }
    if (arguments.include_papers && arguments.setup.load.concurrency > 0) {
        cli_bad_usage("--papers needs --rate");
    }
    unsigned most_primes = generate_max_primes(arguments.key.bits);
    if (arguments.key.primes > most_primes) {
        cli_bad_usage("a key of %u bits has at most %u primes", arguments.key.bits, most_primes);
    }
    return arguments;
}

/* Returns NULL, or an error message. */
[[nodiscard]] static const char *
model_machine(struct machine *machine, const struct arguments *arguments, struct machine_key key)
{
    if (arguments->rsa_time == 0) {
        return machine_measure(machine, &key, arguments->kernel);
    }
    machine_from_papers(machine, &key, arguments->rsa_time);
    return nullptr;
}

/* Returns a key with a count of 0 if the kind cannot be compared. */
static struct machine_key get_compared_key(const struct arguments *arguments,
                                           enum sim_key_kind kind)
{
    struct machine_key key = arguments->key;
    if (kind == SIM_FAMILY) {
        key.count = key.count > 1 ? key.count : DEFAULT_FAMILY_SIZE;
        return key;
    }
    key.primes = kind == SIM_THREE_PRIMES ? 3 : 2;
    /* The papers' cost formula has no term for the number of primes. */
    key.count = key.primes == 2 ||
                (arguments->rsa_time == 0 && key.primes <= generate_max_primes(key.bits));
    return key;
}

int cli_simulate(int argc, char **argv)
{
    struct arguments arguments = read_arguments(argc, argv);
    struct report_options options = {
        .key = arguments.key,
        .web_servers = arguments.web_servers,
        .include_papers = arguments.include_papers,
    };
    struct machine machine;
    struct machine other_machines[SIM_KEY_KINDS];
    const char *error = model_machine(&machine, &arguments, arguments.key);
    for (enum sim_key_kind kind = 0; error == nullptr && kind < SIM_KEY_KINDS; kind++) {
        struct machine_key key = get_compared_key(&arguments, kind);
        if (key.primes == arguments.key.primes && key.count == arguments.key.count) {
            options.compared[kind] = &machine;
        } else if (key.count > 0) {
            options.compared[kind] = &other_machines[kind];
            error = model_machine(&other_machines[kind], &arguments, key);
        }
    }
    if (error != nullptr) {
        return cli_fail("%s", error);
    }

    arguments.setup.load.machine = &machine;
    json_t *report = sim_report(&arguments.setup, &options);
    if (report == NULL) {
        return cli_fail("out of memory");
    }
    if (arguments.json) {
        json_dumpf(report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(8));
        putchar('\n');
    } else {
        sim_report_print(report);
    }
    json_decref(report);
    return EXIT_SUCCESS;
}
