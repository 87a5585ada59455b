#include "tests/fuzz/live_server.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <openssl/pem.h>
#include <openssl/rsa.h>

#include "server/connections/admission.h"
#include "server/reload/reload.h"
#include "server/server.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/crypto/lasting.h"

enum {
    KEY_BITS = 768
};

/* The ids of some requests or answers, in a form that does not depend on their order. */
struct tally {
    size_t count;
    uint64_t id_sum;
};

static struct flag flag(const char *name, const char *value)
{
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        if (strcmp(settings[i].name, name) == 0) {
            return (struct flag){&settings[i], value};
        }
    }
    abort();
}

/* The file has no name, so nothing is left when the fuzzer ends. */
static const char *make_key_file(void)
{
    static char path[32];
    int file = memfd_create("key", 0);
    BIO *out = BIO_new_fd(file, BIO_NOCLOSE);
    EVP_PKEY *key = EVP_RSA_gen(KEY_BITS);
    require(PEM_write_bio_PrivateKey(out, key, NULL, NULL, 0, NULL, NULL) == 1, "a key is made");
    EVP_PKEY_free(key);
    BIO_free(out);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    return path;
}

static struct server *start(void)
{
    static struct flag flags[8];
    static struct command_line command_line = {.flags = flags};
    flags[command_line.flag_count++] = flag("keys", make_key_file());
    flags[command_line.flag_count++] = flag("allow-small-keys", "yes");
    flags[command_line.flag_count++] = flag("cooperative", "yes");
    flags[command_line.flag_count++] = flag("workers", "1");
    flags[command_line.flag_count++] = flag("kernel", "gmp");
    flags[command_line.flag_count++] = flag("log-level", "error");
    /* Low, so that a short input reaches them. */
    flags[command_line.flag_count++] = flag("max-unsent", "1K");
    flags[command_line.flag_count++] = flag("max-in-flight", "4");

    char error[CONFIG_ERROR_SIZE];
    log_set_level(LOG_LEVEL_ERROR);
    struct config *config = config_load(&command_line, error);
    require(config != NULL, "the config loads");
    struct server *server = server_new(&command_line, config);
    require(server != NULL && server_start(server), "the server starts");
    return server;
}

static void name_the_key(uint8_t *stream, size_t size, const uint8_t *id)
{
    uint8_t placeholder[KEY_ID_BYTES];
    memset(placeholder, 'K', sizeof placeholder);
    uint8_t *found = NULL;
    while ((found = memmem(stream, size, placeholder, sizeof placeholder)) != NULL) {
        memcpy(found, id, KEY_ID_BYTES);
    }
}

/* False: the stream has a frame for which the server must close the connection. */
static bool tally_requests(const uint8_t *stream, size_t size, struct tally *tally)
{
    struct frame frame;
    enum frame_state state = FRAME_PARTIAL;
    for (size_t at = 0; (state = frame_parse(stream + at, size - at, &frame)) == FRAME_COMPLETE;
         at += frame.size) {
        Batchrsa__Request *request = batchrsa__request__unpack(NULL, frame.body_size, frame.body);
        bool well_formed = request != NULL && request->id != 0;
        if (well_formed && (request->version != PROTOCOL_VERSION ||
                            request->operation_case != BATCHRSA__REQUEST__OPERATION_CANCEL)) {
            tally->count++;
            tally->id_sum += request->id;
        }
        batchrsa__request__free_unpacked(request, NULL);
        if (!well_formed) {
            return false;
        }
    }
    return state == FRAME_PARTIAL;
}

static void tally_answers(struct buffer *received, struct tally *tally)
{
    struct frame frame;
    while (received->size > 0 && frame_parse(received->memory + received->start, received->size,
                                             &frame) == FRAME_COMPLETE) {
        Batchrsa__Response *answer = batchrsa__response__unpack(NULL, frame.body_size, frame.body);
        require(answer != NULL, "an answer can be read");
        require(answer->error != BATCHRSA__ERROR__ERROR_INTERNAL, "no request spoils a result");
        require((answer->error == BATCHRSA__ERROR__ERROR_NONE) ==
                    (answer->result_case != BATCHRSA__RESPONSE__RESULT__NOT_SET),
                "an answer is a result or an error");
        tally->count++;
        tally->id_sum += answer->id;
        batchrsa__response__free_unpacked(answer, NULL);
        buffer_consume(received, frame.size);
    }
}

static void receive(int socket, struct buffer *received)
{
    uint8_t bytes[4096];
    ssize_t size = 0;
    while ((size = recv(socket, bytes, sizeof bytes, 0)) > 0) {
        memcpy(buffer_extend(received, (size_t)size, false), bytes, (size_t)size);
    }
}

static struct tally converse(struct server *server, const uint8_t *stream, size_t size,
                             size_t piece)
{
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0, "there are sockets");
    admission_take(&server->loops[0].connections, ends[1], false);
    struct buffer received = {0};
    size_t sent = 0;
    while (server->loops[0].connections.count > 0 || server->loops[0].in_flight > 0 ||
           reloader_is_busy(server->reloader)) {
        size_t next = size - sent < piece ? size - sent : piece;
        ssize_t taken = next > 0 ? send(ends[0], stream + sent, next, MSG_NOSIGNAL) : 0;
        sent += taken > 0 ? (size_t)taken : 0;
        if (next == 0) {
            shutdown(ends[0], SHUT_WR);
        }
        uv_run(&server->loops[0].uv, UV_RUN_NOWAIT);
        receive(ends[0], &received);
    }
    close(ends[0]);
    struct tally answers = {0};
    tally_answers(&received, &answers);
    buffer_consume(&received, received.size);
    return answers;
}

void live_server_converse(const uint8_t *stream, size_t size, size_t piece)
{
    static struct server *server;
    if (server == NULL) {
        LASTING(server = start());
    }
    uint8_t *copy = malloc(size + 1);
    require(copy != NULL, "there is memory");
    memcpy(copy, stream, size);
    name_the_key(copy, size, server->keyring->keys[0].key->id);

    struct tally requests = {0};
    bool well_formed = tally_requests(copy, size, &requests);
    uint64_t dropped = server->loops[0].connections.dropped;
    struct tally answers = converse(server, copy, size, piece);
    free(copy);

    require(server->loops[0].connections.dropped - dropped == !well_formed,
            "only a bad frame closes it");
    require(well_formed ? answers.count == requests.count && answers.id_sum == requests.id_sum
                        : answers.count <= requests.count,
            "each request has one answer");
    require(server->loops[0].connections.users.held[HELD_BUFFER_BYTES] == 0 &&
                server->loops[0].connections.users.held[HELD_LABEL_BYTES] == 0,
            "nothing is left behind");
}
