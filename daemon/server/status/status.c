#include "server/status/status.h"

#include <time.h>
#include <unistd.h>

#include "common/units.h"
#include "server/requests/key_access.h"
#include "server/requests/response.h"
#include "server/state.h"

enum {
    /* With every number at its longest, a family takes under 600 bytes and the daemon 2200. */
    PAGE_FAMILIES = 23,
    NAME_SIZE = 256,
};

struct daemon_part {
    Batchrsa__DaemonStatus status;
    Batchrsa__Work work;
    struct work counts;
    Batchrsa__Count errors[ERROR_KINDS];
    Batchrsa__Count *error_pointers[ERROR_KINDS];
    Batchrsa__Histogram waits;
    uint64_t wait_bounds[SCHED_WAIT_BUCKETS - 1];
    struct workers_stats workers;
    char client[4 * PEER_NAME_SIZE];
    char socket[NAME_SIZE];
    char socket_problem[SOCKET_PROBLEM_BYTES];
};

struct family_part {
    Batchrsa__FamilyStatus status;
    Batchrsa__Work work;
    struct work counts;
    char name[NAME_SIZE];
};

static Batchrsa__Work *describe_work(Batchrsa__Work *wire, struct work *work)
{
    batchrsa__work__init(wire);
    wire->signs = work->of[WORK_SIGNS];
    wire->decrypts = work->of[WORK_DECRYPTS];
    wire->premasters = work->of[WORK_PREMASTERS];
    wire->n_batch_sizes = BATCH_MAX_SIZE;
    wire->batch_sizes = work->of + WORK_BATCHES;
    wire->wait_us = work->of[WORK_WAIT] / MICROSECOND;
    return wire;
}

static void describe_errors(struct daemon_part *part, const struct server *server)
{
    for (size_t error = BATCHRSA__ERROR__ERROR_NONE + 1; error < ERROR_KINDS; error++) {
        Batchrsa__Count *count = &part->errors[error];
        batchrsa__count__init(count);
        count->name = (char *)response_get_error_name((Batchrsa__Error)error);
        for (unsigned i = 0; i < server->loop_count; i++) {
            count->value += server->loops[i].errors[error];
        }
        part->error_pointers[part->status.n_errors++] = count;
    }
    part->status.errors = part->error_pointers;
}

static void describe_loops(struct daemon_part *part, const struct server *server)
{
    Batchrsa__DaemonStatus *status = &part->status;
    part->counts = (struct work){0};
    for (unsigned i = 0; i < server->loop_count; i++) {
        const struct loop *loop = &server->loops[i];
        status->connections += (uint32_t)loop->connections.count;
        status->connections_accepted += loop->connections.accepted;
        status->connections_refused += loop->connections.refused;
        status->connections_dropped += loop->connections.dropped;
        status->in_flight += (uint32_t)loop->in_flight;
        status->retiring_key_requests += loop->retiring_key_requests;
        work_gather(&part->counts, &loop->work);
    }
    status->work = describe_work(&part->work, &part->counts);
    status->baseline_cpu_us = part->counts.of[WORK_BASELINE] / MICROSECOND;
}

static void describe_passes(struct daemon_part *part, struct workers *workers)
{
    part->workers = workers_stats(workers);
    struct sched_stats *stats = &part->workers.scheduler;
    Batchrsa__DaemonStatus *status = &part->status;
    status->queued = (uint32_t)stats->queued;
    status->busy_us = stats->busy / MICROSECOND;
    status->faults = part->workers.faults;
    status->plain_passes = stats->plain_passes;
    status->tree_passes = stats->tree_passes;
    status->lanes_used = stats->lanes_used;
    status->lanes_offered = stats->lanes_offered;

    for (size_t i = 0; i < SCHED_WAIT_BUCKETS - 1; i++) {
        part->wait_bounds[i] = UINT64_C(1) << i;
    }
    batchrsa__histogram__init(&part->waits);
    part->waits.n_bounds = SCHED_WAIT_BUCKETS - 1;
    part->waits.bounds = part->wait_bounds;
    part->waits.n_counts = SCHED_WAIT_BUCKETS;
    part->waits.counts = stats->waits;
    status->wait_us = &part->waits;
}

static uint64_t process_cpu_us(void)
{
    struct timespec time = {0};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return ((uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec) / MICROSECOND;
}

static bool shows(const struct connection *connection, const struct keyring_record *record)
{
    bool is_visible = key_access_sees_all(connection);
    for (size_t i = 0; !is_visible && i < record->service->family->size; i++) {
        is_visible = key_access_get_permissions(connection, &record->members[i]) != 0;
    }
    return is_visible;
}

static void count_keys(Batchrsa__DaemonStatus *status, const struct connection *connection)
{
    const struct keyring *keyring = server_of(connection)->keyring;
    for (size_t i = 0; i < keyring->record_count; i++) {
        const struct keyring_record *record = &keyring->records[i];
        if (shows(connection, record)) {
            status->keys += (uint32_t)(record->service->family->size - record->retiring);
            status->retiring_keys += (uint32_t)record->retiring;
            status->retiring_keys_in_use += (uint32_t)keyring_count_retiring_in_use(record);
        }
    }
}

static void describe_socket(struct daemon_part *part, const struct listeners *listeners)
{
    log_escape(part->socket, sizeof part->socket,
               listeners->local != NULL ? listeners->local->watch.path : "");
    part->status.socket = part->socket;
    uint64_t proxy_user = listeners->connections->config->proxy_user;
    bool proxy_is_operator = proxy_user == 0 || proxy_user == geteuid();
    for (size_t i = 0; i < listeners->count; i++) {
        if (!(listeners->each[i].proxied && proxy_is_operator) &&
            socket_watch_problem(&listeners->each[i].watch, part->socket_problem)) {
            part->status.socket_problem = part->socket_problem;
            return;
        }
    }
}

static Batchrsa__DaemonStatus *describe_daemon(struct daemon_part *part,
                                               const struct connection *connection)
{
    struct server *server = server_of(connection);
    Batchrsa__DaemonStatus *status = &part->status;
    batchrsa__daemon_status__init(status);
    status->version = BATCHRSA_VERSION;
    status->uptime_us = (clock_now() - server->started_at) / MICROSECOND;
    status->workers = server->worker_count;
    status->kernel = (char *)server->kernel;
    status->tree = (char *)server->tree;
    status->policy = (char *)policy_names[server->config->policy];
    status->memory_locked = secret_all_locked();
    count_keys(status, connection);
    /* The totals would tell it of the other families and callers. */
    if (connection->peer.is_remote) {
        log_escape(part->client, sizeof part->client, connection->peer.name);
        status->client = part->client;
        return status;
    }
    status->pid = (uint32_t)getpid();
    status->cpu_us = process_cpu_us();
    status->reloads = server->reloads;
    status->reloads_failed = server->reloads_failed;
    status->key_problems = key_access_sees_all(connection) ? (uint32_t)server->key_problems : 0;
    describe_loops(part, server);
    describe_socket(part, &server->listeners);
    describe_errors(part, server);
    describe_passes(part, server->workers);
    return status;
}

static Batchrsa__FamilyStatus *describe_family(struct family_part *part,
                                               const struct server *server,
                                               const struct keyring_record *record)
{
    const struct service *service = record->service;
    log_escape(part->name, sizeof part->name, record->members[0].origin->path);
    Batchrsa__FamilyStatus *status = &part->status;
    batchrsa__family_status__init(status);
    status->id = (ProtobufCBinaryData){KEY_ID_BYTES, (uint8_t *)record->id};
    status->name = part->name;
    status->bits = record->members[0].key->bits;
    status->keys = (uint32_t)(service->family->size - record->retiring);
    status->retiring_keys = (uint32_t)record->retiring;
    status->retiring_keys_in_use = (uint32_t)keyring_count_retiring_in_use(record);
    status->queued = (uint32_t)workers_queued_for(server->workers, service);
    status->errors = service->history->errors;
    part->counts = (struct work){0};
    work_gather(&part->counts, &service->history->work);
    status->work = describe_work(&part->work, &part->counts);
    service->algorithm->describe_family(service->prepared, status);
    return status;
}

/* The page token is the id of the next family. */
void status_answer(struct connection *connection, const Batchrsa__Request *request)
{
    const struct keyring *keyring = server_of(connection)->keyring;
    const ProtobufCBinaryData *token = &request->get_status->page_token;
    Batchrsa__Status page = BATCHRSA__STATUS__INIT;
    struct daemon_part daemon;
    size_t next = 0;
    connection_count_listing(connection);
    if (token->len == 0) {
        page.daemon = describe_daemon(&daemon, connection);
    } else if (token->len == KEY_ID_BYTES) {
        next = keyring_record_from(keyring, token->data);
    } else {
        response_send_failure(connection, request->id, ERROR_CODE(INVALID_ARGUMENT),
                              "page_token has %zu bytes, expected %d", token->len, KEY_ID_BYTES);
        return;
    }

    struct family_part parts[PAGE_FAMILIES];
    Batchrsa__FamilyStatus *pointers[PAGE_FAMILIES];
    page.families = pointers;
    for (; next < keyring->record_count; next++) {
        struct keyring_record *record = &keyring->records[next];
        if (!shows(connection, record)) {
            continue;
        }
        if (page.n_families == PAGE_FAMILIES) {
            page.next_page_token = (ProtobufCBinaryData){KEY_ID_BYTES, (uint8_t *)record->id};
            break;
        }
        pointers[page.n_families] =
            describe_family(&parts[page.n_families], server_of(connection), record);
        page.n_families++;
    }
    Batchrsa__Response response = BATCHRSA__RESPONSE__INIT;
    response.result_case = BATCHRSA__RESPONSE__RESULT_STATUS;
    response.status = &page;
    response_send(connection, request->id, &response);
}
