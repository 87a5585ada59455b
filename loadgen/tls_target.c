/* Full, verified handshakes with a TLS server, each on a connection of its own. */
#include <errno.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <openssl/core_names.h>
#include <openssl/err.h>

#include "common/command/cli.h"
#include "common/list.h"
#include "common/units.h"
#include "loadgen/run.h"
#include "loadgen/tls_modes.h"
#include "loadgen/tls_setup.h"

enum {
    EVENTS_PER_WAIT = 64
};

/*
 * In TLS 1.3 the client is done before the server is. So after the handshake we say goodbye and
 * wait for the server to close: by then it has done all of its work, and made any objection.
 */
struct handshake {
    struct link link;
    int socket;
    SSL *ssl;
    uint64_t intended_time;
    uint64_t deadline;
    uint64_t finish_time; /* 0 until the handshake is done */
};

struct tls_target {
    struct target base;
    struct tls_setup setup;
    uint64_t timeout;
    int epoll;
    struct link handshakes; /* by deadline */
};

/* The server has closed, or failed. A reset spares the port its minute in TIME_WAIT. */
static void discard(struct handshake *handshake)
{
    link_remove(&handshake->link);
    SSL_free(handshake->ssl);
    if (handshake->socket >= 0) {
        struct linger reset = {.l_onoff = 1};
        setsockopt(handshake->socket, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
        close(handshake->socket);
    }
    free(handshake);
}

static void count_exponent(struct run *run, const SSL *ssl)
{
    const EVP_PKEY *key = X509_get0_pubkey(SSL_get0_peer_certificate(ssl));
    uint32_t assigned = batchrsa_cooperative_terms(ssl)->exponent;
    BIGNUM *exponent = NULL;
    if (assigned != 0) {
        char digits[16];
        snprintf(digits, sizeof digits, "%" PRIu32, assigned);
        run_count(run->exponents, digits);
    } else if (EVP_PKEY_get_bn_param(key, OSSL_PKEY_PARAM_RSA_E, &exponent)) {
        char *digits = BN_bn2dec(exponent);
        run_count(run->exponents, digits != NULL ? digits : "RSA");
        OPENSSL_free(digits);
        BN_free(exponent);
    } else {
        run_count(run->exponents, EVP_PKEY_get0_type_name(key));
    }
}

static void record_failure(struct run *run, const SSL *ssl, int system_error)
{
    long verdict = SSL_get_verify_result(ssl);
    if (verdict != X509_V_OK) {
        char cause[256];
        snprintf(cause, sizeof cause, "certificate: %s", X509_verify_cert_error_string(verdict));
        run_fail(run, FAILURE_OTHER, cause);
    } else if (ERR_peek_error() != 0) {
        int reason = ERR_GET_REASON(ERR_peek_error());
        bool wrong = ERR_GET_REASON(ERR_peek_last_error()) == SSL_R_BAD_SIGNATURE;
        run_fail(run, wrong ? FAILURE_WRONG : FAILURE_OTHER,
                 reason == SSL_R_UNEXPECTED_EOF_WHILE_READING ? "closed by the server"
                                                              : run_openssl_cause());
    } else {
        run_fail(run, FAILURE_OTHER,
                 system_error != 0 ? strerror(system_error) : "closed by the server");
    }
}

/* Returns what SSL_get_error() says of the call that stopped it. */
static int converse(struct handshake *handshake)
{
    if (handshake->finish_time == 0) {
        int result = SSL_connect(handshake->ssl);
        if (result != 1) {
            return SSL_get_error(handshake->ssl, result);
        }
        handshake->finish_time = clock_now();
        SSL_set_options(handshake->ssl, SSL_OP_IGNORE_UNEXPECTED_EOF);
        SSL_shutdown(handshake->ssl);
        shutdown(handshake->socket, SHUT_WR);
        ERR_clear_error();
    }
    uint8_t ignored[4096];
    int result = 0;
    do {
        result = SSL_read(handshake->ssl, ignored, sizeof ignored);
    } while (result > 0);
    return SSL_get_error(handshake->ssl, result);
}

static void advance(struct run *run, struct handshake *handshake)
{
    ERR_clear_error();
    errno = 0;
    int state = converse(handshake);
    int system_error = errno;
    if (state == SSL_ERROR_WANT_READ || state == SSL_ERROR_WANT_WRITE) {
        return;
    }
    /* A server that closes without reading our goodbye causes a reset. That is no failure. */
    if (handshake->finish_time == 0 || state == SSL_ERROR_SSL) {
        record_failure(run, handshake->ssl, system_error);
    } else if (SSL_get0_peer_certificate(handshake->ssl) == NULL) {
        run_fail(run, FAILURE_OTHER, "the server sent no certificate");
    } else {
        count_exponent(run, handshake->ssl);
        run_count(run->terms, tls_modes_name(batchrsa_cooperative_terms(handshake->ssl)));
        run_succeed(run, handshake->finish_time - handshake->intended_time);
    }
    discard(handshake);
}

/* Returns the cause of a failure, or NULL. */
static const char *dial(struct tls_target *target, struct handshake *handshake)
{
    const struct addrinfo *address = target->setup.address;
    int on = 1;
    struct epoll_event event = {.events = EPOLLIN | EPOLLOUT | EPOLLET, .data.ptr = handshake};
    handshake->socket = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (handshake->socket < 0 ||
        setsockopt(handshake->socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        (connect(handshake->socket, address->ai_addr, address->ai_addrlen) != 0 &&
         errno != EINPROGRESS) ||
        epoll_ctl(target->epoll, EPOLL_CTL_ADD, handshake->socket, &event) != 0) {
        return strerror(errno);
    }
    const char *name = target->setup.server_name;
    handshake->ssl = SSL_new(target->setup.context);
    if (handshake->ssl == NULL || !SSL_set_fd(handshake->ssl, handshake->socket) ||
        (name != NULL && !SSL_set_tlsext_host_name(handshake->ssl, name))) {
        return run_openssl_cause();
    }
    return NULL;
}

static void start(struct target *base, struct run *run, uint64_t intended_time)
{
    struct tls_target *target = (struct tls_target *)base;
    struct handshake *handshake = run_alloc(1, sizeof *handshake);
    handshake->intended_time = intended_time;
    handshake->deadline = clock_now() + target->timeout;
    list_append(&target->handshakes, &handshake->link);
    const char *cause = dial(target, handshake);
    if (cause != NULL) {
        run_fail(run, FAILURE_OTHER, cause);
        discard(handshake);
    }
}

static struct handshake *oldest_of(const struct tls_target *target)
{
    const struct link *head = &target->handshakes;
    return link_alone(head) ? NULL : CONTAINER_OF(head->next, struct handshake, link);
}

static void expire(struct tls_target *target, struct run *run)
{
    uint64_t now = clock_now();
    for (struct link *link = target->handshakes.next; link != &target->handshakes;) {
        struct handshake *oldest = CONTAINER_OF(link, struct handshake, link);
        if (oldest->deadline > now) {
            break;
        }
        link = link->next;
        run_fail(run, FAILURE_TIMED_OUT,
                 oldest->finish_time == 0 ? "timed out" : "timed out after the handshake");
        discard(oldest);
    }
}

static void wait_for_server(struct target *base, struct run *run, uint64_t until)
{
    struct tls_target *target = (struct tls_target *)base;
    const struct handshake *oldest = oldest_of(target);
    struct pollfd descriptor = {.fd = target->epoll, .events = POLLIN};
    run_poll(&descriptor, 1, oldest != NULL && oldest->deadline < until ? oldest->deadline : until);

    struct epoll_event events[EVENTS_PER_WAIT];
    int count = epoll_wait(target->epoll, events, EVENTS_PER_WAIT, 0);
    for (int i = 0; i < count; i++) {
        advance(run, events[i].data.ptr);
    }
    expire(target, run);
}

static void free_target(struct target *base)
{
    struct tls_target *target = (struct tls_target *)base;
    if (target->epoll >= 0) {
        close(target->epoll);
    }
    tls_setup_free(&target->setup);
    free(target);
}

struct target *tls_target_new(const struct options *options)
{
    struct tls_target *target = run_alloc(1, sizeof *target);
    target->base = (struct target){start, wait_for_server, NULL, free_target};
    target->timeout = options->timeout;
    link_init(&target->handshakes);
    target->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (target->epoll < 0) {
        cli_warn("epoll_create1: %s", strerror(errno));
    }
    if (target->epoll < 0 || !tls_setup_init(&target->setup, &options->tls)) {
        free_target(&target->base);
        return NULL;
    }
    return &target->base;
}
