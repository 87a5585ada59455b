#include "server/server.h"

#include <stdlib.h>
#include <sys/param.h>

#include <systemd/sd-daemon.h>

#include "common/units.h"
#include "server/loops.h"
#include "server/process.h"
#include "server/reload/reload.h"
#include "server/requests/dispatch.h"
#include "server/requests/request_table.h"

enum {
    WORKERS_PER_LOOP = 6, /* that one loop can feed with the quickest keys */
    DESCRIPTORS_PER_LOOP = 5,
    DRAIN_LIMIT_MS = 10000,
    RELOAD_PATIENCE_MS = 2000,
    PINGS_PER_WATCHDOG_PERIOD = 4,
};

static void on_connection_closing(struct connection *connection)
{
    request_table_abandon(connection);
    reloader_abandon(connection);
}

static void on_drained(uv_async_t *drained)
{
    if (server_of(drained)->census.connections == 0) {
        uv_stop(drained->loop);
    }
}

/* Returns 0, or libuv's error. Either way, loop_count says how many there are to close. */
static int make_loops(struct server *server)
{
    unsigned wanted = (unsigned)server->loops_setting;
    if (wanted == 0) {
        wanted = MIN(howmany(server->worker_count, WORKERS_PER_LOOP), CONFIG_MAX_LOOPS);
    }
    census_init(&server->census);
    server->census.loop_descriptors = (size_t)(wanted - 1) * DESCRIPTORS_PER_LOOP;
    server->loops = calloc(wanted, sizeof *server->loops);
    while (server->loop_count < wanted) {
        struct loop *loop = server->loops != NULL ? &server->loops[server->loop_count] : NULL;
        struct request_table *requests = loop != NULL ? request_table_new() : NULL;
        int error = requests == NULL ? UV_ENOMEM : uv_loop_init(&loop->uv);
        if (error != 0) {
            free(requests);
            return error;
        }
        server->loop_count++;
        loop->server = server;
        request_table_attach(requests, loop);
        connections_init(&loop->connections, &loop->uv, &server->census, server->config, dispatch,
                         on_connection_closing);
    }
    return 0;
}

/* Returns NULL, or a message. */
static const char *make_parts(struct server *server)
{
    const struct config *config = server->config;
    server->key_settings = config_for_keys(config);
    server->workers_setting = config->workers;
    server->loops_setting = config->loops;
    server->worker_count = config->workers > 0 ? (unsigned)config->workers : process_cores();
    server->kernel = server->key_settings.kernel;
    server->tree = server->key_settings.tree;
    int error = make_loops(server);
    if (error != 0) {
        return error == UV_ENOMEM ? "out of memory" : "no descriptors left for the event loops";
    }
    struct loop *first = &server->loops[0];
    uv_timer_init(&first->uv, &server->watchdog);
    uv_timer_init(&first->uv, &server->drain_timer);
    uv_async_init(&first->uv, &server->drained, on_drained);
    listeners_init(&server->listeners, &first->connections, loops_hand_over, server);
    server->reloader = reloader_new(server);
    if (server->reloader != NULL) {
        struct sched_config scheduler = config_for_scheduler(config, server->worker_count);
        server->workers = workers_new(&scheduler);
    }
    server->host = (struct service_host){.add_queue = workers_add_queue,
                                         .remove_queue = workers_remove_queue,
                                         .context = server->workers};
    return server->workers == NULL ? "no memory or descriptors left for the workers"
                                   : engines_init(&server->host.engines, &server->key_settings);
}

struct server *server_new(struct command_line *command_line, struct config *config)
{
    struct server *server = calloc(1, sizeof *server);
    if (server == NULL) {
        log_line(LOG_LEVEL_ERROR, "out of memory");
        config_free(config);
        return NULL;
    }
    server->command_line = command_line;
    server->config = config;
    server->generation = 1;
    server->started_at = clock_now();

    const char *fault = make_parts(server);
    if (fault != NULL) {
        log_line(LOG_LEVEL_ERROR, "%s", fault);
    }
    if (fault != NULL || !reloader_load_first(server)) {
        server_free(server);
        return NULL;
    }
    return server;
}

/* That it runs at all vouches for the first loop, and that the pause ends for the others. */
static void on_watchdog(uv_timer_t *timer)
{
    struct server *server = server_of(timer);
    loops_pause(server);
    loops_resume(server);
    if (workers_check_liveness(server->workers)) {
        sd_notify(0, "WATCHDOG=1");
    } else {
        log_limited(&server->watchdog_log, "a worker is stuck: the watchdog is not being fed");
    }
}

bool server_start(struct server *server)
{
    if (!loops_start(server) || !workers_start(server->workers)) {
        log_line(LOG_LEVEL_ERROR, "cannot start %u workers: out of memory or threads",
                 server->worker_count);
        return false;
    }
    uint64_t period_us = 0;
    if (sd_watchdog_enabled(0, &period_us) > 0) {
        uint64_t interval = period_us * MICROSECOND / MILLISECOND / PINGS_PER_WATCHDOG_PERIOD + 1;
        uv_timer_start(&server->watchdog, on_watchdog, 0, interval);
    }
    return true;
}

static void on_drain_limit(uv_timer_t *timer)
{
    size_t count = server_of(timer)->census.connections;
    log_line(LOG_LEVEL_WARNING, "closing %zu connection%s with answers still due", count,
             plural(count));
    uv_stop(timer->loop);
}

void server_drain(struct server *server)
{
    if (server->draining) {
        return;
    }
    log_line(LOG_LEVEL_INFO, "stopping");
    sd_notify(0, "STOPPING=1");
    loops_pause(server);
    listeners_close(&server->listeners);
    loops_pause(server); /* again, for the clients that this accepted */
    /* What clients sent before the signal is queued too, though only in their sockets. */
    for (unsigned i = 0; i < server->loop_count; i++) {
        connections_read_all(&server->loops[i].connections);
        request_table_flush(&server->loops[i]);
    }
    server->draining = true;
    workers_drain(server->workers);
    uv_timer_start(&server->drain_timer, on_drain_limit, DRAIN_LIMIT_MS, 0);
    for (unsigned i = 0; i < server->loop_count; i++) {
        connections_drain(&server->loops[i].connections, &server->drained);
    }
    loops_resume(server);
    uv_async_send(&server->drained);
}

static void on_patience_over(uv_timer_t *timer)
{
    uv_stop(timer->loop);
}

bool server_await_reload(struct server *server)
{
    uv_timer_start(&server->drain_timer, on_patience_over, RELOAD_PATIENCE_MS, 0);
    while (reloader_is_busy(server->reloader) &&
           uv_is_active((uv_handle_t *)&server->drain_timer)) {
        uv_run(&server->loops[0].uv, UV_RUN_ONCE);
    }
    return !reloader_is_busy(server->reloader);
}

static void close_handle(uv_handle_t *handle, void *unused)
{
    (void)unused;
    if (!uv_is_closing(handle)) {
        uv_close(handle, NULL);
    }
}

static void stop_serving(struct server *server)
{
    loops_stop(server);
    listeners_close(&server->listeners);
    server->draining = true;
    for (unsigned i = 0; i < server->loop_count; i++) {
        connections_close_all(&server->loops[i].connections);
    }
    workers_stop(server->workers);
    for (unsigned i = 0; i < server->loop_count; i++) {
        request_table_collect(&server->loops[i]);
    }
}

static void close_loop(struct loop *loop)
{
    uv_walk(&loop->uv, close_handle, NULL);
    /* This also waits for a reload that is under way. A uv_stop() may cut one run short. */
    while (uv_run(&loop->uv, UV_RUN_DEFAULT) != 0) {
    }
    uv_loop_close(&loop->uv);
}

void server_free(struct server *server)
{
    if (server->workers != NULL) {
        stop_serving(server);
    }
    for (unsigned i = 0; i < server->loop_count; i++) {
        close_loop(&server->loops[i]);
    }
    keyring_free(server->keyring);
    if (server->workers != NULL) {
        workers_free(server->workers);
    }
    engines_clear(&server->host.engines);
    for (unsigned i = 0; i < server->loop_count; i++) {
        free(server->loops[i].requests);
    }
    free(server->loops);
    free(server->threads);
    free(server->reloader);
    config_free(server->config);
    free(server);
    secret_wipe_stack();
}
