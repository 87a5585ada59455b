/*
 * An HTTPS server on AWS-LC or BoringSSL whose keys batchrsad holds. It listens on 127.0.0.1 and
 * responds to every request with "hello". Several certificates, such as a family's, are served in
 * rotation. It has no idle timeout, which a public server needs.
 *
 *   cc -I"$TLS_PREFIX/include" tls_server.c $(pkg-config --cflags --libs batchrsa-tls) \
 *       -L"$TLS_PREFIX/lib" -lssl -lcrypto -o tls_server
 *   ./tls_server 8443 site.crt
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <batchrsa-tls.h>
#include <openssl/err.h>

enum {
    MAX_CERTIFICATES = 64,
    /* Indexes of poll_fds. Connections follow. */
    LISTENER_INDEX = 0,
    DAEMON_INDEX = 1,
    SIGNAL_INDEX = 2,
    FIRST_CONNECTION_INDEX = 3,
    SLOT_COUNT = 512
};

enum connection_state {
    READING_REQUEST,
    WRITING_RESPONSE,
    CLOSING
};

struct connection {
    SSL *ssl; /* NULL: the slot is free */
    struct pollfd *poll_fd;
    enum connection_state state;
};

static const char response[] = "HTTP/1.1 200 OK\r\nContent-Length: 6\r\nConnection: close\r\n\r\n"
                               "hello\n";

static struct pollfd poll_fds[SLOT_COUNT];
static struct connection connections[SLOT_COUNT];
static SSL_CTX *contexts[MAX_CERTIFICATES];
static int context_count;
static batchrsa_client *client;

static void close_connection(struct connection *connection)
{
    SSL_free(connection->ssl); /* cancels a pending operation */
    connection->ssl = NULL;
    close(connection->poll_fd->fd);
    *connection->poll_fd = (struct pollfd){.fd = -1};
}

/* Returns the SSL_get_error() of the call that stopped. */
static int serve_request(struct connection *connection)
{
    SSL *ssl = connection->ssl;
    char input[4096];
    int result = 1;
    /* SSL_read() runs the handshake first. */
    if (connection->state == READING_REQUEST && (result = SSL_read(ssl, input, sizeof input)) > 0) {
        connection->state = WRITING_RESPONSE;
    }
    if (connection->state == WRITING_RESPONSE &&
        (result = SSL_write(ssl, response, sizeof response - 1)) > 0) {
        SSL_shutdown(ssl);
        connection->state = CLOSING;
    }
    /* Closing a socket with unread input would reset it, and could discard the response. */
    while (connection->state == CLOSING && result > 0) {
        result = SSL_read(ssl, input, sizeof input);
    }
    return SSL_get_error(ssl, result);
}

/* Runs for socket events, and as the resume callback. */
static void continue_connection(void *context, SSL *ssl)
{
    struct connection *connection = context;
    const char *detail = NULL;
    ERR_clear_error();
    switch (serve_request(connection)) {
    case SSL_ERROR_WANT_READ:
        connection->poll_fd->events = POLLIN;
        return;
    case SSL_ERROR_WANT_WRITE:
        connection->poll_fd->events = POLLOUT;
        return;
    case SSL_ERROR_WANT_PRIVATE_KEY_OPERATION:
        connection->poll_fd->events = POLLRDHUP; /* only a disconnect matters until it resumes */
        return;
    default:
        break;
    }
    enum batchrsa_error error = batchrsa_tls_get_error(ssl, &detail);
    if (error != BATCHRSA_OK) {
        fprintf(stderr, "key operation failed with error %d: %s. %s\n", (int)error,
                batchrsa_strerror(error), detail);
    }
    close_connection(connection);
}

static void accept_connection(void)
{
    static int context_index;
    int fd = accept4(poll_fds[LISTENER_INDEX].fd, NULL, NULL, SOCK_NONBLOCK);
    if (fd < 0) {
        return;
    }
    int index = FIRST_CONNECTION_INDEX;
    while (index < SLOT_COUNT && connections[index].ssl != NULL) {
        index++;
    }
    if (index == SLOT_COUNT) {
        close(fd);
        return;
    }
    context_index = (context_index + 1) % context_count;
    SSL *ssl = SSL_new(contexts[context_index]);
    poll_fds[index] = (struct pollfd){.fd = fd, .events = POLLIN};
    connections[index] = (struct connection){.ssl = ssl, .poll_fd = &poll_fds[index]};
    if (ssl == NULL || !SSL_set_fd(ssl, fd) ||
        batchrsa_tls_attach(ssl, client, continue_connection, &connections[index]) != BATCHRSA_OK) {
        close_connection(&connections[index]);
        return;
    }
    SSL_set_accept_state(ssl);
}

static void handle_socket_event(struct connection *connection)
{
    if (batchrsa_tls_is_pending(connection->ssl)) {
        fputs("client disconnected during a key operation\n", stderr);
        close_connection(connection);
    } else {
        continue_connection(connection, connection->ssl);
    }
}

/* Returns 0 after SIGINT or SIGTERM, and -1 if poll() fails. */
static int run_event_loop(void)
{
    while (poll_fds[SIGNAL_INDEX].revents == 0) {
        batchrsa_flush(client); /* one write for all requests of the last iteration */
        if (poll(poll_fds, SLOT_COUNT, -1) < 0) {
            perror("poll");
            return -1;
        }
        for (int index = FIRST_CONNECTION_INDEX; index < SLOT_COUNT; index++) {
            if (poll_fds[index].revents != 0) {
                handle_socket_event(&connections[index]);
            }
        }
        if (poll_fds[DAEMON_INDEX].revents != 0) {
            batchrsa_poll(client); /* runs the resume callbacks */
        }
        if (poll_fds[LISTENER_INDEX].revents != 0) {
            accept_connection();
        }
    }
    return 0;
}

static int load_certificate(const char *path)
{
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    contexts[context_count++] = context;
    if (context == NULL || !SSL_CTX_use_certificate_chain_file(context, path)) {
        fprintf(stderr, "%s: cannot load the certificate\n", path);
        ERR_print_errors_fp(stderr);
        return -1;
    }
    SSL_CTX_set_private_key_method(context, &batchrsa_tls_key_method);
    return 0;
}

static int open_descriptors(uint16_t port)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);

    for (int index = 0; index < SLOT_COUNT; index++) {
        poll_fds[index] = (struct pollfd){.fd = -1, .events = POLLIN};
    }
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    poll_fds[LISTENER_INDEX].fd = listener;
    poll_fds[DAEMON_INDEX].fd = batchrsa_fd(client);
    poll_fds[SIGNAL_INDEX].fd = signalfd(-1, &signals, 0);

    int enabled = 1;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (listener < 0 || poll_fds[DAEMON_INDEX].fd < 0 || poll_fds[SIGNAL_INDEX].fd < 0 ||
        setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &enabled, sizeof enabled) != 0 ||
        bind(listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, SOMAXCONN) != 0) {
        perror("cannot listen");
        return -1;
    }
    return 0;
}

/* Returns -1 unless text is a decimal number from 0 to maximum. */
static long parse_number(const char *text, long maximum)
{
    char *end = NULL;
    long number = strtol(text, &end, 10);
    return end != text && *end == '\0' && number >= 0 && number <= maximum ? number : -1;
}

static int set_option(enum batchrsa_option option, const char *text)
{
    long value = parse_number(text, INT32_MAX);
    return value >= 0 && batchrsa_set_option(client, option, (uint32_t)value) == BATCHRSA_OK;
}

/* Returns the exit status. */
static int run_server(int argc, char **argv)
{
    int is_valid = 1;
    for (int option; is_valid && (option = getopt(argc, argv, "t:d:")) != -1;) {
        is_valid = (option == 't' && set_option(BATCHRSA_OPTION_TIMEOUT_MS, optarg)) ||
                   (option == 'd' && set_option(BATCHRSA_OPTION_BATCH_DELAY, optarg));
    }
    int certificate_count = argc - optind - 1;
    is_valid = is_valid && certificate_count >= 1 && certificate_count <= MAX_CERTIFICATES;
    long port = is_valid ? parse_number(argv[optind], UINT16_MAX) : -1;
    if (port < 1) {
        fputs("Usage: tls_server [-t TIMEOUT_MS] [-d BATCH_DELAY_US] PORT CERTIFICATE...\n",
              stderr);
        return 2;
    }
    for (int index = optind + 1; index < argc; index++) {
        if (load_certificate(argv[index]) != 0) {
            return 1;
        }
    }
    return open_descriptors((uint16_t)port) == 0 && run_event_loop() == 0 ? 0 : 1;
}

int main(int argc, char **argv)
{
    enum batchrsa_error error = batchrsa_open(NULL, &client);
    if (error != BATCHRSA_OK) {
        fprintf(stderr, "batchrsa_open: %s\n", batchrsa_strerror(error));
        return 1;
    }
    /* Under overload, fail handshakes at once instead of queueing them. */
    batchrsa_set_option(client, BATCHRSA_OPTION_HOLD_BACK, 0);
    int status = run_server(argc, argv);

    /* Free every SSL before the client. */
    for (int index = FIRST_CONNECTION_INDEX; index < SLOT_COUNT; index++) {
        if (connections[index].ssl != NULL) {
            close_connection(&connections[index]);
        }
    }
    for (int index = 0; index < context_count; index++) {
        SSL_CTX_free(contexts[index]);
    }
    batchrsa_close(client);
    return status;
}
