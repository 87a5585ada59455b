/* Requests to batchrsad, through libbatchrsa's non-blocking form. */
#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <openssl/evp.h>

#include "common/command/cli.h"
#include "common/units.h"
#include "error_cause.h"
#include "error_message.h"
#include "formats/jwk.h"
#include "formats/keyref.h"
#include "loadgen/run.h"
#include "loadgen/samples.h"

struct daemon_target;

struct flight {
    struct daemon_target *target;
    batchrsa_client *client;
    struct run *run;
    struct sample *sample;
    uint64_t intended_time;
    struct flight *next_free;
};

struct daemon_target {
    struct target base;
    size_t connections;
    batchrsa_client *clients[MAX_CONNECTIONS];
    int epoll; /* of all the clients, so that idle ones cost no time */
    struct samples samples;
    uint64_t turn;
    uint64_t flushed;       /* the turns before this one have been sent */
    struct flight *flights; /* room for the most that may be in flight; used from the start */
    size_t flights_used;
    struct flight *free_flights;
    uint64_t reported_errors; /* one bit for each error code */
};

static enum failure failure_of(enum batchrsa_error error)
{
    if (error == BATCHRSA_ERROR_OVERLOADED) {
        return FAILURE_OVERLOADED;
    }
    return error == BATCHRSA_ERROR_TIMED_OUT ? FAILURE_TIMED_OUT : FAILURE_OTHER;
}

/* Failures are counted by their cause, so the first of each error code is printed in full. */
static void count_failure(const struct flight *flight, enum batchrsa_error error)
{
    uint64_t error_bit = UINT64_C(1) << (error % 64);
    if ((flight->target->reported_errors & error_bit) == 0) {
        flight->target->reported_errors |= error_bit;
        cli_warn("%s", batchrsa_error_detail(flight->client));
    }
    const char *cause = error_get_cause(flight->client);
    bool names_field = error == BATCHRSA_ERROR_BAD_PARAMETER && cause[0] != '\0';
    run_fail(flight->run, failure_of(error), names_field ? cause : batchrsa_strerror(error));
}

static void land(void *context, enum batchrsa_error error, const uint8_t *output, size_t size)
{
    struct flight *flight = context;
    uint64_t latency = clock_now() - flight->intended_time;
    if (error != BATCHRSA_OK) {
        count_failure(flight, error);
    } else if (sample_check(flight->sample, output, size)) {
        run_succeed(flight->run, latency);
    } else {
        run_fail(flight->run, FAILURE_WRONG, "wrong answer");
    }
    flight->next_free = flight->target->free_flights;
    flight->target->free_flights = flight;
}

static void start(struct target *base, struct run *run, uint64_t intended_time)
{
    struct daemon_target *target = (struct daemon_target *)base;
    struct flight *flight = target->free_flights;
    if (flight != NULL) {
        target->free_flights = flight->next_free;
    } else {
        flight = &target->flights[target->flights_used++];
    }
    *flight = (struct flight){
        .target = target,
        .client = target->clients[target->turn % target->connections],
        .run = run,
        .sample = &target->samples.items[target->turn % target->samples.count],
        .intended_time = intended_time,
    };
    target->turn++;
    enum batchrsa_error error =
        batchrsa_submit(flight->client, &flight->sample->request, land, flight, NULL);
    if (error != BATCHRSA_OK) {
        land(flight, error, NULL, 0);
    }
}

static void wait_for_answers(struct target *base, struct run *run, uint64_t until)
{
    (void)run;
    struct daemon_target *target = (struct daemon_target *)base;
    for (; target->flushed < target->turn; target->flushed++) {
        batchrsa_flush(target->clients[target->flushed % target->connections]);
    }

    /* epoll_wait()'s own timeout counts whole milliseconds. */
    struct pollfd any = {.fd = target->epoll, .events = POLLIN};
    run_poll(&any, 1, until);
    struct epoll_event ready[MAX_CONNECTIONS];
    int count = any.revents != 0 ? epoll_wait(target->epoll, ready, MAX_CONNECTIONS, 0) : 0;
    for (int i = 0; i < count; i++) {
        batchrsa_poll(ready[i].data.ptr);
    }
}

struct cpu_figures {
    uint64_t *time;
    uint32_t *pid;
};

static void keep_figure(void *context, const char *name, const char *text, double number)
{
    (void)text;
    const struct cpu_figures *figures = context;
    if (strcmp(name, "daemon.cpu_us") == 0) {
        *figures->time = (uint64_t)number * MICROSECOND;
    } else if (strcmp(name, "daemon.pid") == 0) {
        *figures->pid = (uint32_t)number;
    }
}

static bool daemon_cpu(struct target *base, uint64_t *time, uint32_t *pid)
{
    batchrsa_client *client = ((struct daemon_target *)base)->clients[0];
    return batchrsa_status(client, keep_figure, &(struct cpu_figures){time, pid}) == BATCHRSA_OK;
}

static void free_target(struct target *base)
{
    struct daemon_target *target = (struct daemon_target *)base;
    for (size_t i = 0; i < target->connections; i++) {
        batchrsa_close(target->clients[i]);
    }
    if (target->epoll >= 0) {
        close(target->epoll);
    }
    samples_free(&target->samples);
    free(target->flights);
    free(target);
}

static bool watch(const struct daemon_target *target, batchrsa_client *client)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = client};
    int descriptor = target->epoll >= 0 ? batchrsa_fd(client) : -1;
    return descriptor >= 0 && epoll_ctl(target->epoll, EPOLL_CTL_ADD, descriptor, &event) == 0;
}

static bool open_clients(struct daemon_target *target, const struct options *options)
{
    for (size_t i = 0; i < target->connections; i++) {
        enum batchrsa_error error = batchrsa_open(options->daemon.socket, &target->clients[i]);
        if (error != BATCHRSA_OK) {
            char message[ERROR_MESSAGE_SIZE];
            cli_warn("%s", error_format_open_failure(message, error, options->daemon.socket));
            return false;
        }
        batchrsa_set_option(target->clients[i], BATCHRSA_OPTION_TIMEOUT_MS,
                            (uint32_t)(options->timeout / MILLISECOND));
        /* An open loop measures what the daemon does with a given rate, refusals included. */
        batchrsa_set_option(target->clients[i], BATCHRSA_OPTION_HOLD_BACK,
                            options->concurrency != 0);
        if (options->daemon.batch_delay.mode == BATCHRSA_BATCH_DELAY_EXACT) {
            batchrsa_set_option(target->clients[i], BATCHRSA_OPTION_BATCH_DELAY,
                                options->daemon.batch_delay.microseconds);
        }
        if (!watch(target, target->clients[i])) {
            cli_warn("cannot open %zu connections: %s", target->connections, strerror(errno));
            return false;
        }
    }
    batchrsa_set_option(target->clients[0], BATCHRSA_OPTION_FAIL_FAST, 1);
    return true;
}

static unsigned use_of(enum batchrsa_operation operation)
{
    if (operation == BATCHRSA_SIGN_PKCS1 || operation == BATCHRSA_SIGN_PSS) {
        return BATCHRSA_USE_SIGN;
    }
    return operation == BATCHRSA_DECRYPT_PREMASTER ? BATCHRSA_USE_PREMASTER : BATCHRSA_USE_DECRYPT;
}

static bool suits(const struct batchrsa_key *key, const struct daemon_options *options)
{
    if (key->type != BATCHRSA_KEY_RSA && !options->any_type) {
        return false;
    }
    if (key->pss_only && options->operation != BATCHRSA_SIGN_PSS) {
        return false;
    }
    return (key->uses & use_of(options->operation)) != 0 && jwk_allows_pss(key, options->hash);
}

/* These two return how many keys they chose, or say why there are none. */
static size_t choose_all_keys(const batchrsa_keys *keys, const struct daemon_options *options,
                              const struct batchrsa_key **chosen)
{
    size_t count = 0;
    for (size_t i = 0; i < batchrsa_keys_count(keys); i++) {
        const struct batchrsa_key *key = batchrsa_keys_at(keys, i);
        if (suits(key, options)) {
            chosen[count++] = key;
        }
    }
    if (count == 0) {
        cli_warn("the daemon at %s has no key that this user may use in this way",
                 keyref_socket(NULL, options->socket));
    }
    return count;
}

static size_t choose_named_keys(const batchrsa_keys *keys, const struct daemon_options *options,
                                const struct batchrsa_key **chosen)
{
    const struct words *paths = &options->keys;
    for (size_t i = 0; i < paths->count; i++) {
        struct keyref ref;
        char error[KEYREF_ERROR_BYTES];
        if (!keyref_read_public(&ref, paths->items[i], error)) {
            cli_warn("%s", error);
            return 0;
        }
        chosen[i] = batchrsa_keys_find(keys, &ref.id);
        if (chosen[i] == NULL) {
            char message[ERROR_MESSAGE_SIZE];
            cli_warn("%s: %s", paths->items[i],
                     error_format_message(message, BATCHRSA_ERROR_KEY_NOT_LOADED,
                                          summarize_operation("lookup", &ref.id),
                                          keyref_socket(NULL, options->socket), ""));
            return 0;
        }
        if (chosen[i]->type != BATCHRSA_KEY_RSA && !options->any_type) {
            cli_warn("%s: a key that is not RSA takes only --op sign, without --padding",
                     paths->items[i]);
            return 0;
        }
    }
    return paths->count;
}

static bool prepare_samples(struct daemon_target *target, const struct daemon_options *options)
{
    batchrsa_keys *keys = NULL;
    enum batchrsa_error error = batchrsa_select_keys(target->clients[0], NULL, 0, &keys);
    if (error != BATCHRSA_OK) {
        cli_warn("%s", batchrsa_error_detail(target->clients[0]));
        return false;
    }
    const struct batchrsa_key **chosen =
        run_alloc(batchrsa_keys_count(keys) + options->keys.count, sizeof(struct batchrsa_key *));
    size_t count = options->keys.count > 0 ? choose_named_keys(keys, options, chosen)
                                           : choose_all_keys(keys, options, chosen);
    bool ready = count > 0 && samples_prepare(&target->samples, options, chosen, count);
    if (count > 0 && !ready) {
        cli_warn("OpenSSL cannot prepare requests for these keys: %s", run_openssl_cause());
    }
    free(chosen);
    batchrsa_keys_free(keys);
    return ready;
}

struct target *daemon_target_new(const struct options *options)
{
    struct daemon_target *target = run_alloc(1, sizeof *target);
    target->base = (struct target){start, wait_for_answers, daemon_cpu, free_target};
    target->connections = options->daemon.connections;
    target->epoll = epoll_create1(EPOLL_CLOEXEC);
    target->flights = run_alloc(options->max_in_flight, sizeof *target->flights);
    if (!open_clients(target, options) || !prepare_samples(target, &options->daemon)) {
        free_target(&target->base);
        return NULL;
    }
    return &target->base;
}
