/* batchrsa speed: full passes against OpenSSL's signatures, in turns, in one process. */
#include <stdio.h>
#include <stdlib.h>

#include <jansson.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <openssl/rsa.h>

#include "cli/cli.h"
#include "cli/sim/machine.h"
#include "common/units.h"
#include "kernel/kinds.h"
#include "rsa/batch/batch.h"
#include "rsa/key/generate.h"

static const char help[] =
    "Usage: batchrsa speed [OPTION]...\n"
    "Times full passes on a throwaway key, blinding and result check included, beside OpenSSL's\n"
    "signatures with a two-prime key of that size. It needs no daemon.\n"
    "\n"
    "  --bits N          size of the modulus (2048)\n"
    "  --primes N        number of primes (2)\n"
    "  --batch B         requests in a batch; 1 is an ordinary key (8)\n"
    "  --min-exponent E  smallest public exponent (65537)\n"
    "  --kernel K        " KERNEL_CHOICES_TEXT " (auto)\n"
    "  --tree METHOD     inversion-free or delayed-division (inversion-free)\n"
    "  --duration TIME   how long to measure (1s)\n"
    "  --json            print JSON\n";

enum {
    MIN_TURNS = 5,
    MAX_TURNS = 1000
};

struct speed {
    struct machine_key key;
    const char *kernel;
    const char *tree;
    uint64_t duration;
    bool json;

    struct batch_worker *worker;
    struct batch_request items[BATCH_MAX_REQUESTS];
    size_t count;
    uint8_t inputs[BATCH_MAX_REQUESTS][KEY_MAX_BYTES];
    uint8_t outputs[BATCH_MAX_REQUESTS][KEY_MAX_BYTES];
    EVP_PKEY_CTX *signer;
};

/* CPU microseconds for one operation. */
struct figures {
    double full;
    double lone;
    double openssl;
};

static void read_options(struct speed *speed, int argc, char **argv)
{
    static const struct option options[] = {
        {"bits", required_argument, NULL, 'n'},
        {"primes", required_argument, NULL, 'p'},
        {"batch", required_argument, NULL, 'b'},
        {"min-exponent", required_argument, NULL, 'e'},
        {"kernel", required_argument, NULL, 'k'},
        {"tree", required_argument, NULL, 't'},
        {"duration", required_argument, NULL, 'd'},
        {"json", no_argument, NULL, 'j'},
        {0},
    };
    for (int option; (option = cli_option(argc, argv, options, help)) != -1;) {
        switch (option) {
        case 'n':
            speed->key.bits = cli_number("--bits", optarg, 512, KEY_MAX_BITS);
            break;
        case 'p':
            speed->key.primes = cli_number("--primes", optarg, 2, KEY_MAX_PRIMES);
            break;
        case 'b':
            speed->key.count = cli_number("--batch", optarg, 1, BATCH_MAX_SIZE);
            break;
        case 'e':
            speed->key.min_exponent =
                cli_number("--min-exponent", optarg, 3, GENERATE_MAX_EXPONENT);
            break;
        case 'k':
            speed->kernel = optarg;
            break;
        case 't':
            speed->tree = optarg;
            break;
        case 'd':
            speed->duration = cli_duration("--duration", optarg);
            break;
        default:
            speed->json = true;
        }
    }
    cli_no_operands(argc, argv);
    if (speed->key.primes > generate_max_primes(speed->key.bits)) {
        cli_bad_usage("a key of %u bits has at most %u primes", speed->key.bits,
                      generate_max_primes(speed->key.bits));
    }
}

static bool fill_pass(struct speed *speed, struct prepared *prepared)
{
    speed->count = (size_t)speed->key.count * prepared_shape(prepared)->width;
    for (size_t i = 0; i < speed->count; i++) {
        speed->items[i] = (struct batch_request){
            .prepared = prepared,
            .member = i % speed->key.count,
            .batch = i / speed->key.count,
            .input = speed->inputs[i],
            .output = speed->outputs[i],
        };
        /* The first byte stays 0, which keeps the input below the modulus. */
        if (RAND_bytes(speed->inputs[i] + 1, KEY_MAX_BYTES - 1) != 1) {
            return false;
        }
    }
    return true;
}

static EVP_PKEY_CTX *make_signer(unsigned bits)
{
    EVP_PKEY *key = EVP_RSA_gen(bits);
    EVP_PKEY_CTX *signer = key == NULL ? NULL : EVP_PKEY_CTX_new(key, NULL);
    EVP_PKEY_free(key);
    if (signer != NULL && EVP_PKEY_sign_init(signer) != 1) {
        EVP_PKEY_CTX_free(signer);
        return NULL;
    }
    return signer;
}

/* These two return 0 on failure. */
static double time_pass(struct speed *speed, size_t count)
{
    uint64_t start = clock_thread_cpu();
    size_t failed = batch_run(speed->worker, speed->items, count, 0);
    return failed > 0 ? 0 : (double)(clock_thread_cpu() - start) / MICROSECOND / (double)count;
}

static double time_openssl(const struct speed *speed)
{
    static const uint8_t digest[32];
    uint8_t signature[KEY_MAX_BYTES];
    size_t length = sizeof signature;
    uint64_t start = clock_thread_cpu();
    int ok = EVP_PKEY_sign(speed->signer, signature, &length, digest, sizeof digest);
    return ok != 1 ? 0 : (double)(clock_thread_cpu() - start) / MICROSECOND;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* 0 if any failed. */
static double median(double *times, size_t count)
{
    qsort(times, count, sizeof *times, ascending);
    return times[0] == 0 ? 0 : times[count / 2];
}

static bool measure(struct speed *speed, struct figures *figures)
{
    static double full[MAX_TURNS];
    static double lone[MAX_TURNS];
    static double openssl[MAX_TURNS];
    uint64_t end = clock_now() + speed->duration;
    size_t turns = 0;
    for (; turns < MIN_TURNS || (turns < MAX_TURNS && clock_now() < end); turns++) {
        full[turns] = time_pass(speed, speed->count);
        lone[turns] = time_pass(speed, 1);
        openssl[turns] = time_openssl(speed);
    }
    *figures = (struct figures){median(full, turns), median(lone, turns), median(openssl, turns)};
    return figures->full > 0 && figures->lone > 0 && figures->openssl > 0;
}

static void print_text(const struct speed *speed, const char *kernel, const struct figures *figures)
{
    printf("RSA-%u, %u primes, batches of %u with exponents from %u, %s kernel\n", speed->key.bits,
           speed->key.primes, speed->key.count, speed->key.min_exponent, kernel);
    const char *const names[] = {"OpenSSL", "a lone request", "full passes"};
    const double times[] = {figures->openssl, figures->lone, figures->full};
    for (size_t i = 0; i < 3; i++) {
        printf("%-15s %9.1f us %9.0f a second %6.2f times OpenSSL\n", names[i], times[i],
               1e6 / times[i], figures->openssl / times[i]);
    }
}

static void print_json(const struct speed *speed, const char *kernel, const struct figures *figures)
{
    json_t *report = json_pack(
        "{si si si sI ss ss sf sf sf sf}", "bits", speed->key.bits, "primes", speed->key.primes,
        "batch", speed->key.count, "min_exponent", (json_int_t)speed->key.min_exponent, "kernel",
        kernel, "tree", speed->tree, "us_per_op", figures->full, "lone_us_per_op", figures->lone,
        "openssl_us_per_op", figures->openssl, "ratio", figures->openssl / figures->full);
    json_dumpf(report, stdout, JSON_REAL_PRECISION(5));
    putchar('\n');
    json_decref(report);
}

static int run(struct speed *speed, struct prepared *prepared)
{
    speed->worker = batch_worker_new();
    speed->signer = make_signer(speed->key.bits);
    struct figures figures;
    bool ok = speed->worker != NULL && speed->signer != NULL && fill_pass(speed, prepared) &&
              measure(speed, &figures);
    EVP_PKEY_CTX_free(speed->signer);
    batch_worker_free(speed->worker);
    if (!ok) {
        return cli_fail("an operation failed");
    }
    (speed->json ? print_json : print_text)(speed, prepared_shape(prepared)->kernel, &figures);
    return EXIT_SUCCESS;
}

int cli_speed(int argc, char **argv)
{
    static struct speed speed; /* too large for the stack */
    speed.key = (struct machine_key){.bits = 2048, .primes = 2, .count = 8, .min_exponent = 65537};
    speed.kernel = "auto";
    speed.tree = "inversion-free";
    speed.duration = SECOND;
    read_options(&speed, argc, argv);

    const char *error;
    struct batch_engine *engine = batch_engine_new(speed.kernel, speed.tree, &error);
    if (engine == NULL) {
        return cli_fail("%s", error);
    }
    struct family *family = machine_make_family(&speed.key);
    struct prepared *prepared = family == NULL ? NULL : prepared_new(engine, family);
    int status = prepared == NULL ? cli_fail("cannot make a key to time") : run(&speed, prepared);
    prepared_free(prepared);
    family_free(family);
    batch_engine_free(engine);
    return status;
}
