#include "server/reload/reload.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <systemd/sd-daemon.h>

#include "keyring/permissions.h"
#include "server/loops.h"
#include "server/requests/key_access.h"
#include "server/requests/response.h"
#include "server/timer.h"

enum {
    RELOAD_MAX_WAITERS = 64,
    MAX_NOTES = 13,
    NOTE_SIZE = 384,
};

struct reload_waiter {
    struct connection *connection; /* NULL: the place is free */
    uint64_t id;
    bool started; /* the job under way began after it asked, and will answer it */
};

struct reload_wish {
    bool reread; /* false: only drop the keys whose grace has run out */
    bool no_grace;
};

/* The other thread's alone while it runs. */
struct reload_job {
    uv_work_t work;
    struct reload_wish wish;
    struct config *config;
    struct keyring *keyring; /* NULL: it failed */
    struct load_report report;
    size_t uncovered; /* keys */
    const char *first_uncovered;
};

struct reloader {
    struct reload_job job;
    uv_timer_t grace_timer;
    uv_async_t asked;

    pthread_mutex_t mutex; /* for the rest, since a caller on any loop may ask */
    bool running;
    bool wanted; /* another job, after the one that is running */
    struct reload_wish wish;
    struct reload_waiter waiters[RELOAD_MAX_WAITERS];
};

struct notes {
    char text[MAX_NOTES][NOTE_SIZE];
    size_t count;
};

/* With the mutex held. A running job may have read the files already, so a wish gets its own. */
static void add_wish(struct reloader *reloader, struct reload_wish wish)
{
    reloader->wish.reread |= wish.reread;
    reloader->wish.no_grace |= wish.no_grace;
    reloader->wanted = true;
    uv_async_send(&reloader->asked);
}

static void request_job(struct reloader *reloader, struct reload_wish wish)
{
    pthread_mutex_lock(&reloader->mutex);
    add_wish(reloader, wish);
    pthread_mutex_unlock(&reloader->mutex);
}

/* ---- Building. It reads the server's config and keyring, which stay as they are meanwhile ---- */

static void build_keyring(const struct server *server, struct reload_job *job,
                          const struct config *config)
{
    static const struct inventory empty;
    const struct inventory *old = server->keyring != NULL ? &server->keyring->inventory : &empty;
    struct inventory inventory = {0};
    uint64_t grace = job->wish.no_grace ? 0 : config->grace;
    bool listed = job->wish.reread ? inventory_read(&inventory, old, config, grace, &job->report)
                                   : inventory_prune(&inventory, old);
    const char *fault = NULL;
    if (listed) {
        job->keyring = keyring_new(&inventory, server->keyring, &server->host, &fault);
    }
    inventory_clear(&inventory);
    if (job->keyring != NULL && !permissions_assign(job->keyring, server->keyring, config)) {
        keyring_free(job->keyring);
        job->keyring = NULL;
    }
    if (job->keyring == NULL && job->report.error[0] == '\0') {
        snprintf(job->report.error, sizeof job->report.error, "%s",
                 fault != NULL ? fault : "out of memory");
    }
    if (job->keyring != NULL && job->wish.reread) {
        job->uncovered = permissions_log_closed_keys(job->keyring, &job->first_uncovered);
    }
    secret_wipe_stack();
}

static void run_job(uv_work_t *work)
{
    const struct server *server = work->data;
    struct reload_job *job = CONTAINER_OF(work, struct reload_job, work);
    if (!job->wish.reread) {
        build_keyring(server, job, server->config);
        return;
    }
    job->config = config_load(server->command_line, job->report.error);
    if (job->config == NULL) {
        return;
    }
    /* As a full disk leaves it, or an editor that is halfway through saving. */
    if (!job->config->file_sets_something && policy_has_rules(server->config->access)) {
        snprintf(
            job->report.error, sizeof job->report.error,
            "%.600s sets nothing, and would lift every rule. If you mean that, restart the daemon",
            server->command_line->file);
        return;
    }
    build_keyring(server, job, job->config);
}

bool reloader_load_first(struct server *server)
{
    struct reload_job *job = &server->reloader->job;
    job->wish.reread = true;
    build_keyring(server, job, server->config);
    server->keyring = job->keyring;
    server->key_problems = job->report.problem_count;
    server->uncovered_keys = job->uncovered;
    if (job->keyring == NULL) {
        log_line(LOG_LEVEL_ERROR, "%s", job->report.error);
        return false;
    }
    /* One bad file in a folder must not keep every other site down after a restart. */
    return !job->report.named_file_refused &&
           (job->report.problem_count == 0 || job->keyring->key_count > 0);
}

/* ---- Taking the result into use, while the other loops pause ---- */

static void note_if(struct notes *notes, bool applies, const char *setting, const char *remark)
{
    if (applies) {
        char *text = notes->text[notes->count++];
        snprintf(text, NOTE_SIZE, "%s %s", setting, remark);
        log_line(LOG_LEVEL_WARNING, "%s", text);
    }
}

static void adopt_config(struct server *server, struct config *config, struct notes *notes)
{
    static const char later[] = "has changed, which takes effect at the next restart";
    log_set_level((enum log_level)config->log_level);
    note_if(notes, config->loops != server->loops_setting, "loops", later);
    note_if(notes, config->workers != server->workers_setting, "workers", later);
    note_if(notes, kernel_names[config->kernel] != server->kernel, "kernel", later);
    note_if(notes, tree_names[config->tree] != server->tree, "tree", later);

    note_if(notes, policy_has_rules(server->config->access) && !policy_has_rules(config->access),
            "the config", "has no rule left, so every caller may now use every key");
    config_free(server->config);
    server->config = config;
    server->key_settings = config_for_keys(config);
    for (unsigned i = 0; i < server->loop_count; i++) {
        connections_configure(&server->loops[i].connections, config);
    }
    const char *outdated = listeners_outdated_setting(&server->listeners);
    note_if(notes, outdated != NULL, outdated, later);
    const char *ignored = listeners_ignored_setting(&server->listeners);
    note_if(notes, ignored != NULL, ignored, LISTENERS_IGNORED);
    note_if(notes, listeners_lack_proxy(&server->listeners), "clients", LISTENERS_NO_PROXY);
    note_if(notes, !listeners_set_access(&server->listeners), "the socket's",
            "owner, group or mode could not be changed");
    note_if(notes, server_lost_memory_lock(server), "the memlock limit", MEMLOCK_TOO_LOW);
    struct sched_config scheduler = config_for_scheduler(config, server->worker_count);
    workers_configure(server->workers, &scheduler);
}

/* The log has named each. */
static void note_uncovered(struct notes *notes, const struct reload_job *job)
{
    if (job->uncovered > 0) {
        char path[NOTE_SIZE / 2];
        log_escape(path, sizeof path, job->first_uncovered);
        snprintf(notes->text[notes->count++], NOTE_SIZE,
                 "no section covers, or names callers for, %zu key%s, such as %s: the log says who "
                 "may use each",
                 job->uncovered, plural(job->uncovered), path);
    }
}

/* The log has named each. */
static void note_unsupported(struct notes *notes, const struct load_report *report)
{
    if (report->unsupported_count > 0) {
        snprintf(notes->text[notes->count++], NOTE_SIZE,
                 "skipped %zu unsupported private key%s, such as %.300s", report->unsupported_count,
                 plural(report->unsupported_count), report->first_unsupported);
    }
}

static void on_grace_over(uv_timer_t *timer)
{
    request_job(server_of(timer)->reloader, (struct reload_wish){0});
}

static void watch_grace(struct server *server, uint64_t not_before)
{
    uint64_t next = inventory_next_retirement(&server->keyring->inventory);
    if (next == UINT64_MAX) {
        uv_timer_stop(&server->reloader->grace_timer);
    } else {
        timer_start_at(&server->reloader->grace_timer, on_grace_over,
                       next > not_before ? next : not_before);
    }
}

static void answer(const struct reload_waiter *waiter, struct reload_job *job, struct notes *notes)
{
    struct load_report *report = &job->report;
    if (job->keyring == NULL) {
        char message[REQUEST_ERROR_MESSAGE_SIZE];
        log_escape(message, sizeof message, report->error);
        response_send_failure(waiter->connection, waiter->id, ERROR_CODE(RELOAD_FAILED), "%s",
                              message);
        return;
    }
    char *problems[LOAD_MAX_PROBLEMS];
    char *note_texts[MAX_NOTES];
    Batchrsa__ReloadReport wire = BATCHRSA__RELOAD_REPORT__INIT;
    wire.keys = (uint32_t)(job->keyring->key_count - job->keyring->retiring);
    wire.added = (uint32_t)report->added;
    wire.removed = (uint32_t)report->removed;
    wire.retiring = (uint32_t)job->keyring->retiring;
    wire.problem_count = (uint32_t)report->problem_count;
    wire.problems = problems;
    for (size_t i = 0; i < report->problem_count && i < LOAD_MAX_PROBLEMS; i++) {
        problems[wire.n_problems++] = report->problems[i];
    }
    wire.notes = note_texts;
    for (size_t i = 0; i < notes->count; i++) {
        note_texts[wire.n_notes++] = notes->text[i];
    }
    Batchrsa__Response response = BATCHRSA__RESPONSE__INIT;
    response.result_case = BATCHRSA__RESPONSE__RESULT_RELOAD_REPORT;
    response.reload_report = &wire;
    response_send(waiter->connection, waiter->id, &response);
}

static void finish_reread(struct server *server, struct reload_job *job)
{
    struct reloader *reloader = server->reloader;
    struct notes notes = {0};
    if (job->keyring == NULL) {
        config_free(job->config);
        server->reloads_failed++;
        log_line(LOG_LEVEL_ERROR, "reload failed, and nothing changed: %s", job->report.error);
    } else {
        adopt_config(server, job->config, &notes);
        note_uncovered(&notes, job);
        note_unsupported(&notes, &job->report);
        server->reloads++;
        server->key_problems = job->report.problem_count;
        server->uncovered_keys = job->uncovered;
        size_t keys = job->keyring->key_count - job->keyring->retiring;
        log_line(LOG_LEVEL_INFO,
                 "reloaded: %zu key%s in service, %zu added, %zu removed, %zu retiring", keys,
                 plural(keys), job->report.added, job->report.removed, job->keyring->retiring);
    }
    for (size_t i = 0; i < RELOAD_MAX_WAITERS; i++) {
        struct reload_waiter *waiter = &reloader->waiters[i];
        if (waiter->connection != NULL && waiter->started) {
            answer(waiter, job, &notes);
            waiter->connection->unanswered--;
            waiter->connection = NULL;
        }
    }
    if (!server->draining) {
        sd_notify(0, "READY=1");
    }
}

static void on_job_done(uv_work_t *work, int status)
{
    (void)status;
    struct server *server = work->data;
    struct reloader *reloader = server->reloader;
    struct reload_job *job = &reloader->job;
    loops_pause(server);
    if (job->keyring != NULL) {
        if (!job->wish.reread && job->keyring->key_count < server->keyring->key_count) {
            size_t gone = server->keyring->key_count - job->keyring->key_count;
            log_line(LOG_LEVEL_INFO, "the grace period is over for %zu key%s", gone, plural(gone));
        }
        keyring_free(server->keyring);
        server->keyring = job->keyring;
        server->generation++;
    }
    if (job->wish.reread) {
        finish_reread(server, job);
    }
    if (!server->draining) {
        watch_grace(server, job->keyring == NULL ? clock_now() + SECOND : 0);
    }
    reloader->running = false;
    loops_resume(server);
    if (!uv_is_closing((uv_handle_t *)&reloader->asked)) {
        uv_async_send(&reloader->asked);
    }
}

/* ---- Asking ---- */

/* False: none is wanted, or one is running. */
static bool take_wish(struct server *server)
{
    struct reloader *reloader = server->reloader;
    pthread_mutex_lock(&reloader->mutex);
    bool taken = reloader->wanted && !reloader->running;
    if (taken) {
        reloader->running = true;
        reloader->wanted = false;
        reloader->job = (struct reload_job){.work.data = server, .wish = reloader->wish};
        reloader->wish = (struct reload_wish){0};
        for (size_t i = 0; i < RELOAD_MAX_WAITERS; i++) {
            reloader->waiters[i].started = true;
        }
    }
    pthread_mutex_unlock(&reloader->mutex);
    return taken;
}

static void on_asked(uv_async_t *asked)
{
    struct server *server = server_of(asked);
    struct reload_job *job = &server->reloader->job;
    if (!take_wish(server)) {
        return;
    }
    if (job->wish.reread && !server->draining) {
        sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, clock_now() / MICROSECOND);
    }
    uv_queue_work(asked->loop, &job->work, run_job, on_job_done);
}

void reloader_start(struct server *server)
{
    if (!server->draining) {
        request_job(server->reloader, (struct reload_wish){.reread = true});
    }
}

void reloader_ask(struct connection *connection, const Batchrsa__Request *request)
{
    struct reloader *reloader = server_of(connection)->reloader;
    if (!connection->peer.is_operator) {
        key_access_log_denial(connection, "reload", NULL);
        response_send_failure(connection, request->id, ERROR_CODE(NOT_PERMITTED),
                              "only root and the daemon's own user may reload");
        return;
    }
    pthread_mutex_lock(&reloader->mutex);
    size_t place = 0;
    while (place < RELOAD_MAX_WAITERS && reloader->waiters[place].connection != NULL) {
        place++;
    }
    if (place < RELOAD_MAX_WAITERS) {
        reloader->waiters[place] = (struct reload_waiter){connection, request->id, false};
        connection->unanswered++;
        add_wish(reloader, (struct reload_wish){true, request->reload->no_grace});
    }
    pthread_mutex_unlock(&reloader->mutex);
    if (place == RELOAD_MAX_WAITERS) {
        response_send_failure(connection, request->id, ERROR_CODE(OVERLOADED),
                              "too many reloads are waiting: the limit is %d", RELOAD_MAX_WAITERS);
    }
}

void reloader_abandon(struct connection *connection)
{
    struct reloader *reloader = server_of(connection)->reloader;
    pthread_mutex_lock(&reloader->mutex);
    for (size_t i = 0; i < RELOAD_MAX_WAITERS && connection->unanswered > 0; i++) {
        if (reloader->waiters[i].connection == connection) {
            reloader->waiters[i].connection = NULL;
            connection->unanswered--;
        }
    }
    pthread_mutex_unlock(&reloader->mutex);
}

struct reloader *reloader_new(struct server *server)
{
    struct reloader *reloader = calloc(1, sizeof *reloader);
    if (reloader != NULL) {
        reloader->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        uv_timer_init(&server->loops[0].uv, &reloader->grace_timer);
        uv_async_init(&server->loops[0].uv, &reloader->asked, on_asked);
    }
    return reloader;
}

bool reloader_is_busy(struct reloader *reloader)
{
    pthread_mutex_lock(&reloader->mutex);
    bool busy = reloader->running || reloader->wanted;
    pthread_mutex_unlock(&reloader->mutex);
    return busy;
}
