/* batchrsa exporter: HTTP lives in a process of its own, away from the keys. */
#include <errno.h>
#include <netdb.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <microhttpd.h>
#include <systemd/sd-daemon.h>

#include "cli/cli.h"
#include "cli/exporter/exporter_metrics.h"
#include "cli/remote.h"

#define DEFAULT_ADDRESS "127.0.0.1:9753"

enum {
    DEFAULT_TIMEOUT_MS = 2000,
    DEFAULT_MAX_FAMILIES = 100,
    MAX_CONNECTIONS = 256,
    IDLE_SECONDS = 10,
};

static const char help[] =
    "Usage: batchrsa exporter [OPTION]...\n"
    "Serves the daemon's status to Prometheus, at /metrics, until it is stopped.\n"
    "\n"
    "  --listen HOST:PORT  where to listen (default " DEFAULT_ADDRESS "); IPv6 as [::1]:9753\n"
    "  --max-families N    how many get series of their own: the failing and the busiest (100)\n"
    "  --socket PATH       the daemon's socket\n"
    "  --timeout TIME      how long to wait for the daemon (default 2s)\n";

/* Only the HTTP server's one thread uses it. */
struct exporter {
    struct remote remote;
    size_t max_families;
    enum batchrsa_error last_error;
};

static enum MHD_Result reply(struct MHD_Connection *connection, unsigned status, const char *text)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY);
    if (response == NULL) {
        return MHD_NO;
    }
    MHD_add_response_header(response, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED) {
        MHD_add_response_header(response, "Allow", "GET, HEAD");
    }
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

/* It connects anew each time: an open connection would outlast a socket that lets nobody in. */
static bool scrape(struct exporter *exporter, FILE *out)
{
    batchrsa_client *client = remote_open(&exporter->remote, "--socket", exporter->remote.socket);
    if (client == NULL) {
        return false;
    }
    enum batchrsa_error error = metrics_write(out, client, exporter->max_families);
    if (error != exporter->last_error && error == BATCHRSA_OK) {
        cli_warn("the daemon at %s answers again", batchrsa_socket_path(client));
    } else if (error != exporter->last_error) {
        cli_warn("%s", batchrsa_error_detail(client));
    }
    exporter->last_error = error;
    batchrsa_close(client);
    return !ferror(out);
}

static enum MHD_Result reply_with_metrics(struct MHD_Connection *connection,
                                          struct exporter *exporter)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (out == NULL) {
        return MHD_NO;
    }
    bool whole = scrape(exporter, out);
    whole = fclose(out) == 0 && whole;
    enum MHD_Result result = whole ? reply(connection, MHD_HTTP_OK, text) : MHD_NO;
    free(text);
    return result;
}

/* Answering at the first call, when only the headers are in, also closes the connection. */
static enum MHD_Result on_request(void *exporter, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *body, size_t *body_size, void **state)
{
    (void)version;
    (void)body;
    (void)body_size;
    (void)state;
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0) {
        return reply(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Use GET.\n");
    }
    if (strcmp(path, "/metrics") != 0) {
        return reply(connection, MHD_HTTP_NOT_FOUND, "The metrics are at /metrics.\n");
    }
    return reply_with_metrics(connection, exporter);
}

/* Exits with EXIT_USAGE on a bad address. */
static struct addrinfo *resolve(const char *address)
{
    const char *colon = strrchr(address, ':');
    if (colon == NULL || colon == address || colon - address >= NI_MAXHOST) {
        cli_bad_usage("--listen takes HOST:PORT, such as " DEFAULT_ADDRESS ", not %s", address);
    }
    cli_number("the port of --listen", colon + 1, 1, UINT16_MAX);
    int bracket = address[0] == '[' && colon[-1] == ']';
    char host[NI_MAXHOST];
    snprintf(host, sizeof host, "%.*s", (int)(colon - address) - 2 * bracket, address + bracket);

    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    int error = getaddrinfo(host, colon + 1, &hints, &found);
    if (error != 0) {
        cli_bad_usage("--listen %s: %s", address, gai_strerror(error));
    }
    return found;
}

/* -1 on failure. libmicrohttpd could do this, but would not say why it failed. */
static int listen_on(const char *address)
{
    struct addrinfo *found = resolve(address);
    int reuse = 1;
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse) != 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0) {
        cli_warn("cannot listen on %s: %s", address, strerror(errno));
        if (fd >= 0) {
            close(fd);
        }
        fd = -1;
    }
    freeaddrinfo(found);
    return fd;
}

static int serve(struct exporter *exporter, int listener, const char *address)
{
    /* Blocked before the server's thread starts, so that they come to this one. */
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGINT);
    sigaddset(&stop, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stop, NULL);

    struct MHD_Daemon *server = MHD_start_daemon(
        MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, on_request, exporter,
        MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_END);
    if (server == NULL) {
        return cli_fail("cannot start the HTTP server");
    }
    cli_warn("serving http://%s/metrics", address);
    sd_notify(0, "READY=1");
    int received = 0;
    sigwait(&stop, &received);
    MHD_stop_daemon(server);
    return EXIT_SUCCESS;
}

int cli_exporter(int argc, char **argv)
{
    static const struct option options[] = {
        {"listen", required_argument, NULL, 'l'},
        {"max-families", required_argument, NULL, 'f'},
        {"socket", required_argument, NULL, 's'},
        {"timeout", required_argument, NULL, 't'},
        {0},
    };
    const char *address = DEFAULT_ADDRESS;
    struct remote remote = {.timeout_ms = DEFAULT_TIMEOUT_MS};
    size_t max_families = DEFAULT_MAX_FAMILIES;
    for (int option; (option = cli_option(argc, argv, options, help)) != -1;) {
        if (option == 'l') {
            address = optarg;
        } else if (option == 'f') {
            max_families = cli_number("--max-families", optarg, 0, UINT32_MAX);
        } else if (option == 's') {
            remote.socket = optarg;
        } else {
            remote.timeout_ms = parse_timeout(optarg);
        }
    }
    cli_no_operands(argc, argv);

    batchrsa_client *trial = remote_open(&remote, "--socket", remote.socket);
    if (trial == NULL) {
        return EXIT_FAILURE;
    }
    batchrsa_close(trial);
    int listener = listen_on(address);
    struct exporter exporter = {.remote = remote, .max_families = max_families};
    return listener >= 0 ? serve(&exporter, listener, address) : EXIT_FAILURE;
}
