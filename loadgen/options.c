#include "loadgen/options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <openssl/prov_ssl.h>

#include "batch_delay.h"
#include "common/command/cli.h"
#include "common/units.h"
#include "loadgen/tls_modes.h"

static const char help[] =
    "Usage: batchrsa-loadgen --op decrypt|sign LENGTH PACE [OPTION]...\n"
    "       batchrsa-loadgen --tls HOST:PORT LENGTH PACE [OPTION]...\n"
    "Load batchrsad, or a TLS server, check every answer, and report rate and latency.\n"
    "\n"
    "Length:\n"
    "  --requests N         stop after N requests\n"
    "  --duration TIME      stop after a time, such as 10s\n"
    "Pace:\n"
    "  --concurrency C      closed loop: keep C requests in flight\n"
    "  --rate R             Poisson arrivals, R a second; latency counts from the intended time\n"
    "  --sweep RATES        one run for each rate: 100,500,2000 or FROM:TO:STEP\n"
    "Loading the daemon:\n"
    "  --op OPERATION       decrypt or sign\n"
    "  --padding PADDING    for RSA: to sign, pkcs1 (default) or pss;\n"
    "                       to decrypt, oaep (default), pkcs1 or premaster\n" HASH_HELP
    "  --key PUBLIC         use this key, not all of the daemon's; may be repeated\n"
    "  --connections N      spread the requests over N connections (default 1)\n"
    "  --batch-delay TIME   the maximum time that a request is deferred (default: the daemon's)\n"
    "  --socket PATH        default: $BATCHRSA_SOCKET, or " BATCHRSA_DEFAULT_SOCKET "\n"
    "Loading a TLS server, with one full handshake a request:\n"
    "  --tls HOST:PORT      the server\n"
    "  --tls-version V      1.0, 1.1, 1.2 or 1.3 (default: the best that both have)\n"
    "  --cipher LIST        by OpenSSL's names: AES128-GCM-SHA256, TLS_AES_128_GCM_SHA256\n"
    "  --group LIST         key exchange groups (default X25519:P-256:P-384)\n"
    "  --sni NAME           the name to ask for and verify (default: HOST)\n"
    "  --ca FILE_OR_DIR     trust these certificates, not the system's; may be repeated\n"
    "  --cert FILE          a client certificate, with its key unless --cert-key is given\n"
    "  --cert-key FILE      the client certificate's key\n"
    "As a cooperating client (experimental), with TLS 1.2 RSA key exchange:\n"
    "  --cooperative MODES  all, or some of one-certificate,sibling-powers,client-aided,puzzles\n"
    "  --min-exponent E     the least that the server may assign (default 65537)\n"
    "  --max-puzzle-bits N  refuse harder puzzles (default 20)\n"
    "Other options:\n"
    "  --timeout TIME       for each request (default 5s)\n"
    "  --max-in-flight N    at a rate, arrivals beyond N fail (default 65536; 1000 with --tls)\n"
    "  --seed N             for the arrival times (default 1)\n"
    "  --json               print the report as JSON\n"
    "  --help, --version\n"
    "\n"
    "The exit status is 1 if any request failed.\n";

#define MAX_RATE 1e8
#define MAX_IN_FLIGHT 1000000

/* Lower-case letters are for the daemon, capitals for TLS, and digits for both. */
static const struct option flags[] = {
    {"requests", required_argument, NULL, '1'},
    {"duration", required_argument, NULL, '2'},
    {"concurrency", required_argument, NULL, '3'},
    {"rate", required_argument, NULL, '4'},
    {"sweep", required_argument, NULL, '5'},
    {"timeout", required_argument, NULL, '6'},
    {"max-in-flight", required_argument, NULL, '7'},
    {"seed", required_argument, NULL, '8'},
    {"json", no_argument, NULL, '9'},
    {"version", no_argument, NULL, '0'},
    {"op", required_argument, NULL, 'o'},
    {"padding", required_argument, NULL, 'p'},
    {"hash", required_argument, NULL, 'd'},
    {"key", required_argument, NULL, 'k'},
    {"connections", required_argument, NULL, 'c'},
    {"batch-delay", required_argument, NULL, 'b'},
    {"socket", required_argument, NULL, 's'},
    {"tls", required_argument, NULL, 'T'},
    {"tls-version", required_argument, NULL, 'V'},
    {"cipher", required_argument, NULL, 'C'},
    {"group", required_argument, NULL, 'G'},
    {"sni", required_argument, NULL, 'N'},
    {"ca", required_argument, NULL, 'A'},
    {"cert", required_argument, NULL, 'E'},
    {"cert-key", required_argument, NULL, 'K'},
    {"cooperative", required_argument, NULL, 'O'},
    {"min-exponent", required_argument, NULL, 'X'},
    {"max-puzzle-bits", required_argument, NULL, 'Z'},
    {0},
};

struct choice {
    const char *name;
    int value;
};

static const struct choice sign_paddings[] = {
    {"pkcs1", BATCHRSA_SIGN_PKCS1},
    {"pss", BATCHRSA_SIGN_PSS},
    {0},
};

static const struct choice decrypt_paddings[] = {
    {"oaep", BATCHRSA_DECRYPT_OAEP},
    {"pkcs1", BATCHRSA_DECRYPT_PKCS1},
    {"premaster", BATCHRSA_DECRYPT_PREMASTER},
    {0},
};

static const struct choice tls_versions[] = {
    {"1.0", TLS1_VERSION},
    {"1.1", TLS1_1_VERSION},
    {"1.2", TLS1_2_VERSION},
    {"1.3", TLS1_3_VERSION},
    {0},
};

/* What is known only when all flags have been read. */
struct parser {
    struct options *options;
    const char *operation;
    const char *padding;
    bool saw_daemon_flag;
    bool saw_tls_flag;
    bool saw_cooperative_limit;
};

static int choose(const char *flag, const char *text, const struct choice *choices)
{
    char names[128] = "";
    for (const struct choice *choice = choices; choice->name != NULL; choice++) {
        if (strcmp(choice->name, text) == 0) {
            return choice->value;
        }
        size_t length = strlen(names);
        snprintf(names + length, sizeof names - length, length > 0 ? ", %s" : "%s", choice->name);
    }
    cli_bad_usage("%s must be one of %s, not \"%s\"", flag, names, text);
}

static void add_word(const char *flag, struct words *words, const char *word)
{
    if (words->count == MAX_REPEATS) {
        cli_bad_usage("%s may be given at most %d times", flag, MAX_REPEATS);
    }
    words->items[words->count++] = word;
}

/* Reads a rate that ends the text or is followed by the separator, and moves past both. */
static double take_rate(const char *flag, const char **text, char separator)
{
    char *end = NULL;
    double rate = strtod(*text, &end);
    if (!(rate >= 0.001 && rate <= MAX_RATE) || (*end != '\0' && *end != separator)) {
        cli_bad_usage("%s takes rates from 0.001 to %.0f, not \"%s\"", flag, MAX_RATE, *text);
    }
    *text = *end != '\0' ? end + 1 : end;
    return rate;
}

static void add_rate(struct options *options, double rate)
{
    if (options->rate_count == MAX_STEPS) {
        cli_bad_usage("a sweep has at most %d steps", MAX_STEPS);
    }
    options->rates[options->rate_count++] = rate;
}

static void parse_sweep(struct options *options, const char *text)
{
    options->sweep = true;
    if (strchr(text, ':') == NULL) {
        do {
            add_rate(options, take_rate("--sweep", &text, ','));
        } while (*text != '\0');
        return;
    }
    double from = take_rate("--sweep", &text, ':');
    double to = take_rate("--sweep", &text, ':');
    if (*text == '\0' || to < from) {
        cli_bad_usage("--sweep takes FROM:TO:STEP, with FROM at most TO");
    }
    double step = take_rate("--sweep", &text, '\0');
    /* The margin keeps the last step when rounding puts it just past the end. */
    for (size_t i = 0; from + (double)i * step <= to + step / 1e6; i++) {
        add_rate(options, from + (double)i * step);
    }
}

static void parse_common_flag(struct options *options, int flag, const char *value)
{
    switch (flag) {
    case '1':
        options->requests = cli_number("--requests", value, 1, INT64_MAX);
        break;
    case '2':
        options->duration = cli_duration("--duration", value);
        break;
    case '3':
        options->concurrency = cli_number("--concurrency", value, 1, MAX_IN_FLIGHT);
        break;
    case '4':
        add_rate(options, take_rate("--rate", &value, '\0'));
        break;
    case '5':
        parse_sweep(options, value);
        break;
    case '6':
        options->timeout = cli_duration("--timeout", value);
        break;
    case '7':
        options->max_in_flight = cli_number("--max-in-flight", value, 1, MAX_IN_FLIGHT);
        break;
    case '8':
        options->seed = cli_number("--seed", value, 0, UINT32_MAX);
        break;
    case '9':
        options->json = true;
        break;
    default:
        puts("batchrsa-loadgen " BATCHRSA_VERSION);
        exit(cli_end(EXIT_SUCCESS));
    }
}

static void parse_daemon_flag(struct parser *parser, int flag, const char *value)
{
    struct daemon_options *daemon = &parser->options->daemon;
    parser->saw_daemon_flag = true;
    switch (flag) {
    case 'o':
        parser->operation = value;
        break;
    case 'p':
        parser->padding = value;
        break;
    case 'd':
        daemon->hash = hash_by_name(value);
        if (daemon->hash == NULL || daemon->hash == HASH(MD5_SHA1)) {
            cli_bad_usage("--hash takes a name such as sha256, not '%s'", value);
        }
        break;
    case 'k':
        add_word("--key", &daemon->keys, value);
        break;
    case 'c':
        daemon->connections = cli_number("--connections", value, 1, MAX_CONNECTIONS);
        break;
    case 'b':
        if (!batch_delay_parse(value, &daemon->batch_delay)) {
            cli_bad_usage("--batch-delay must be " BATCH_DELAY_SYNTAX ", not \"%s\"", value);
        }
        break;
    default:
        daemon->socket = value;
    }
}

static void parse_tls_flag(struct parser *parser, int flag, const char *value)
{
    struct tls_options *tls = &parser->options->tls;
    parser->saw_tls_flag = true;
    switch (flag) {
    case 'T':
        tls->address = value;
        break;
    case 'V':
        tls->version = choose("--tls-version", value, tls_versions);
        break;
    case 'C':
        tls->cipher = value;
        break;
    case 'G':
        tls->group = value;
        break;
    case 'N':
        tls->server_name = value;
        break;
    case 'A':
        add_word("--ca", &tls->authorities, value);
        break;
    case 'O':
        tls->cooperative.modes = tls_modes_parse(value);
        break;
    case 'X':
        parser->saw_cooperative_limit = true;
        tls->cooperative.min_exponent =
            (uint32_t)cli_number("--min-exponent", value, 3, UINT32_MAX);
        break;
    case 'Z':
        parser->saw_cooperative_limit = true;
        tls->cooperative.max_puzzle_bits =
            (uint32_t)cli_number("--max-puzzle-bits", value, 0, BATCHRSA_MAX_PUZZLE_BITS);
        break;
    case 'E':
        tls->certificate = value;
        break;
    default:
        tls->certificate_key = value;
    }
}

static void settle_operation(const struct parser *parser)
{
    static const struct choice operations[] = {{"decrypt", false}, {"sign", true}, {0}};
    struct daemon_options *daemon = &parser->options->daemon;
    bool sign = choose("--op", parser->operation, operations);
    const struct choice *paddings = sign ? sign_paddings : decrypt_paddings;
    const char *padding = parser->padding != NULL ? parser->padding : paddings[0].name;
    daemon->any_type = sign && parser->padding == NULL;
    daemon->operation = (enum batchrsa_operation)choose("--padding", padding, paddings);
}

static void settle(const struct parser *parser)
{
    struct options *options = parser->options;
    bool tls = options->tls.address != NULL;
    if (tls == (parser->operation != NULL)) {
        cli_bad_usage("give either --op or --tls");
    }
    if (tls ? parser->saw_daemon_flag : parser->saw_tls_flag) {
        cli_bad_usage("options for the daemon and options for TLS do not go together");
    }
    if ((options->requests != 0) == (options->duration != 0)) {
        cli_bad_usage("give either --requests or a --duration above 0");
    }
    if ((options->concurrency != 0) == (options->rate_count != 0) ||
        (options->rate_count > 1 && !options->sweep)) {
        cli_bad_usage("give one of --concurrency, --rate and --sweep");
    }
    if (options->timeout < MILLISECOND || options->timeout > 86400 * SECOND) {
        cli_bad_usage("--timeout must be from 1ms to 24h");
    }
    if (options->tls.certificate_key != NULL && options->tls.certificate == NULL) {
        cli_bad_usage("--cert-key needs --cert");
    }
    if (parser->saw_cooperative_limit && options->tls.cooperative.modes == 0) {
        cli_bad_usage("--min-exponent and --max-puzzle-bits need --cooperative");
    }
    if (options->concurrency != 0) {
        options->max_in_flight = options->concurrency;
    } else if (options->max_in_flight == 0) {
        options->max_in_flight = tls ? 1000 : 65536;
    }
    if (!tls) {
        settle_operation(parser);
    }
}

void options_parse(struct options *options, int argc, char **argv)
{
    *options = (struct options){
        .timeout = BATCHRSA_DEFAULT_TIMEOUT_MS * MILLISECOND,
        .seed = 1,
        .daemon = {.hash = HASH(SHA256), .connections = 1},
        .tls = {.group = "X25519:P-256:P-384", .cooperative = BATCHRSA_COOPERATIVE_OPTIONS_INIT},
    };
    options->tls.cooperative.modes = 0;
    struct parser parser = {.options = options};
    int flag = 0;
    while ((flag = cli_option(argc, argv, flags, help)) != -1) {
        if (flag >= 'a') {
            parse_daemon_flag(&parser, flag, optarg);
        } else if (flag >= 'A') {
            parse_tls_flag(&parser, flag, optarg);
        } else {
            parse_common_flag(options, flag, optarg);
        }
    }
    cli_no_operands(argc, argv);
    settle(&parser);
}
