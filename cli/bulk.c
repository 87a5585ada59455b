#include "cli/bulk.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/files.h"
#include "common/units.h"

#define PROGRESS_INTERVAL (100 * MILLISECOND)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    /* Several passes for each of the daemon's workers, but few enough to be answered in time. */
    IN_FLIGHT_PER_CORE = 64,
    MOST_IN_FLIGHT = 1024,
    SENT_TOGETHER = 32,
};

struct bulk;

struct item {
    struct bulk *bulk;
    char *path;
    bool is_output; /* of another of this run's files */
};

struct bulk {
    struct operation *operation;
    batchrsa_client *client;
    struct item *items;
    size_t count;
    size_t capacity;
    size_t written;
    size_t failed;
    bool stopped; /* by a failure that every file would meet */
    bool on_terminal;
    uint64_t shown_at; /* 0 while no progress is on the screen */
    uint8_t buffer[INPUT_BYTES];
};

static int run_on_standard_input(struct operation *operation, uint8_t buffer[INPUT_BYTES])
{
    char cause[CAUSE_BYTES];
    if (!operation_read(operation, STDIN_FILENO, NULL, buffer, cause)) {
        return cli_fail("standard input: %s", cause);
    }
    uint8_t output[BATCHRSA_MAX_OUTPUT];
    size_t size = 0;
    if (!remote_call(&operation->remote, operation->key_path, &operation->ref, &operation->request,
                     output, &size)) {
        return EXIT_FAILURE;
    }
    /* Leaves no copy of a plaintext in stdio's buffer. */
    setvbuf(stdout, NULL, _IONBF, 0);
    fwrite(output, 1, size, stdout);
    explicit_bzero(output, sizeof output);
    return EXIT_SUCCESS;
}

/* ---- Names. All are read first: a wait for the next must not keep requests waiting. ---- */

static void add_name(struct bulk *bulk, const char *name)
{
    if (bulk->count == bulk->capacity) {
        bulk->capacity = 2 * bulk->capacity + SENT_TOGETHER;
        bulk->items = reallocarray(bulk->items, bulk->capacity, sizeof *bulk->items);
    }
    char *path = strdup(name);
    if (bulk->items == NULL || path == NULL) {
        exit(cli_fail("out of memory"));
    }
    bulk->items[bulk->count++] = (struct item){.bulk = bulk, .path = path};
}

/* Returns the cause of a failure, or NULL. */
static const char *read_names(struct bulk *bulk, FILE *list)
{
    char end = bulk->operation->null_ends_names ? '\0' : '\n';
    char *line = NULL;
    size_t room = 0;
    for (ssize_t size, lines = 0; (size = getdelim(&line, &room, end, list)) > 0; lines++) {
        const char *name = line;
        if (end == '\n') {
            if (strlen(line) != (size_t)size) {
                free(line);
                return "it has NUL bytes. Give --null, or save it as UTF-8";
            }
            size -= line[size - 1] == '\n';
            size -= size > 0 && line[size - 1] == '\r';
            line[size] = '\0';
            if (lines == 0 && strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0) {
                name += strlen(BYTE_ORDER_MARK);
            }
        }
        if (name[0] != '\0') {
            add_name(bulk, name);
        }
    }
    const char *cause = feof(list) ? NULL : strerror(errno);
    free(line);
    return cause;
}

static bool read_list(struct bulk *bulk, const char *path)
{
    bool is_input = strcmp(path, "-") == 0;
    FILE *list = is_input ? stdin : fopen(path, "re");
    const char *cause = list != NULL ? read_names(bulk, list) : strerror(errno);
    if (cause != NULL) {
        cli_warn("%s: %s", is_input ? "standard input" : path, cause);
    }
    if (list != NULL && !is_input) {
        fclose(list);
    }
    return cause == NULL;
}

/* ---- Progress ---- */

static void show_progress(struct bulk *bulk)
{
    uint64_t now = bulk->on_terminal ? clock_now() : 0;
    if (now - bulk->shown_at >= PROGRESS_INTERVAL) {
        fprintf(stderr, "\r%zu of %zu files", bulk->written + bulk->failed, bulk->count);
        bulk->shown_at = now;
    }
}

static void erase_progress(struct bulk *bulk)
{
    if (bulk->shown_at != 0) {
        fputs("\r\033[K", stderr);
        bulk->shown_at = 0;
    }
}

/* ---- One file ---- */

static void fail_file(struct bulk *bulk, const char *path, const char *cause)
{
    erase_progress(bulk);
    cli_warn("%s: %s", path, cause);
    bulk->failed++;
}

static bool name_output(const struct item *item, char path[PATH_MAX])
{
    return snprintf(path, PATH_MAX, "%s%s", item->path, item->bulk->operation->ending) < PATH_MAX;
}

static void fail_request(const struct item *item, enum batchrsa_error error)
{
    struct bulk *bulk = item->bulk;
    bool is_own = error == BATCHRSA_ERROR_DECRYPTION || error == BATCHRSA_ERROR_INPUT_RANGE ||
                  error == BATCHRSA_ERROR_DAEMON;
    if (is_own || !bulk->stopped) {
        erase_progress(bulk);
        remote_explain_request(is_own ? item->path : bulk->operation->key_path, bulk->client,
                               error);
    }
    bulk->failed += is_own;
    bulk->stopped |= !is_own;
}

static void take_answer(void *context, enum batchrsa_error error, const uint8_t *output,
                        size_t size)
{
    const struct item *item = context;
    if (error != BATCHRSA_OK) {
        fail_request(item, error);
        return;
    }
    struct bulk *bulk = item->bulk;
    char path[PATH_MAX];
    name_output(item, path);
    struct file_options options = {
        .replace = bulk->operation->force, .unsynced = true, .mode = bulk->operation->mode};
    if (file_write_bytes(path, output, size, &options)) {
        bulk->written++;
    } else {
        fail_file(bulk, path, strerror(errno));
    }
}

static bool read_file(struct bulk *bulk, const char *path, char cause[CAUSE_BYTES])
{
    /* A pipe would make this wait. */
    int file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    bool ok = false;
    if (file < 0 || fstat(file, &status) != 0) {
        snprintf(cause, CAUSE_BYTES, "%s", strerror(errno));
    } else if (!S_ISREG(status.st_mode)) {
        snprintf(cause, CAUSE_BYTES, "not a regular file");
    } else {
        ok = operation_read(bulk->operation, file, bulk->client, bulk->buffer, cause);
    }
    if (file >= 0) {
        close(file);
    }
    return ok;
}

static void start(struct bulk *bulk, struct item *item)
{
    char output[PATH_MAX];
    char cause[CAUSE_BYTES];
    if (!name_output(item, output)) {
        fail_file(bulk, item->path, strerror(ENAMETOOLONG));
    } else if (item->is_output) {
        fail_file(bulk, item->path, "this run replaces it");
    } else if (!bulk->operation->force && path_exists(output)) {
        fail_file(bulk, output, "it exists, and only --force replaces it");
    } else if (!read_file(bulk, item->path, cause)) {
        fail_file(bulk, item->path, cause);
    } else {
        enum batchrsa_error error =
            batchrsa_submit(bulk->client, &bulk->operation->request, take_answer, item, NULL);
        if (error != BATCHRSA_OK) {
            fail_request(item, error);
        }
    }
}

/* ---- All of them ---- */

static int compare_paths(const void *left, const void *right)
{
    return strcmp(((const struct item *)left)->path, ((const struct item *)right)->path);
}

static void keep_item(void *item)
{
    (void)item;
}

/* As after `sign --force *`: what is made from such a file would fit it no longer. */
static void find_outputs(struct bulk *bulk)
{
    void *by_path = NULL;
    for (size_t i = 0; i < bulk->count; i++) {
        tsearch(&bulk->items[i], &by_path, compare_paths);
    }
    for (size_t i = 0; i < bulk->count; i++) {
        char path[PATH_MAX];
        name_output(&bulk->items[i], path);
        struct item **found = tfind(&(struct item){.path = path}, &by_path, compare_paths);
        if (found != NULL) {
            (*found)->is_output = true;
        }
    }
    tdestroy(by_path, keep_item);
}

static void keep_daemon_full(struct bulk *bulk, int ready)
{
    size_t most =
        (size_t)MIN(MOST_IN_FLIGHT, IN_FLIGHT_PER_CORE * MAX(1, sysconf(_SC_NPROCESSORS_ONLN)));
    batchrsa_client *client = bulk->client;
    size_t next = 0;
    uint64_t sent_at = clock_now();
    while ((next < bulk->count && !bulk->stopped) || batchrsa_pending(client) > 0) {
        show_progress(bulk);
        if (next < bulk->count && !bulk->stopped &&
            batchrsa_pending(client) + SENT_TOGETHER <= most) {
            /* A slow disk ends a group early. */
            size_t end = MIN(bulk->count, next + SENT_TOGETHER);
            do {
                start(bulk, &bulk->items[next++]);
            } while (next < end && clock_now() - sent_at < 10 * MILLISECOND);
        } else {
            poll(&(struct pollfd){.fd = ready, .events = POLLIN}, 1, -1);
        }
        batchrsa_poll(client);
        sent_at = clock_now();
    }
    erase_progress(bulk);
}

static int run_on_files(struct bulk *bulk)
{
    const struct operation *operation = bulk->operation;
    if (operation->list_path != NULL && !read_list(bulk, operation->list_path)) {
        return EXIT_FAILURE;
    }
    bulk->client = remote_open(&operation->remote, operation->key_path,
                               keyref_socket(&operation->ref, operation->remote.socket));
    if (bulk->client == NULL) {
        return EXIT_FAILURE;
    }
    int ready = batchrsa_fd(bulk->client);
    if (ready < 0) {
        return cli_fail("cannot wait for the daemon: %s", strerror(errno));
    }
    if (operation->force) {
        find_outputs(bulk);
    }
    bulk->on_terminal = isatty(STDERR_FILENO);
    keep_daemon_full(bulk, ready);
    if (bulk->written < bulk->count && bulk->count > 1) {
        cli_warn("%zu of %zu files are not done", bulk->count - bulk->written, bulk->count);
    }
    return bulk->written == bulk->count ? EXIT_SUCCESS : EXIT_FAILURE;
}

int bulk_run(struct operation *operation, int argc, char **argv)
{
    struct bulk bulk = {.operation = operation};
    for (int i = optind; i < argc; i++) {
        add_name(&bulk, argv[i]);
    }
    bool has_files = bulk.count > 0 || operation->list_path != NULL;
    int status = has_files ? run_on_files(&bulk) : run_on_standard_input(operation, bulk.buffer);
    batchrsa_close(bulk.client);
    for (size_t i = 0; i < bulk.count; i++) {
        free(bulk.items[i].path);
    }
    free(bulk.items);
    operation->request.input = NULL;
    return status;
}
