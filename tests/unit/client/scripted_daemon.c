#include "scripted_daemon.h"

#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    PATIENCE_MS = 60000
};

int stage_setup(void **state)
{
    static struct stage stage;
    stage = (struct stage){.folder = "/tmp/brsa-XXXXXX", .listener = -1, .connection = -1};
    assert_non_null(mkdtemp(stage.folder));
    snprintf(stage.path, sizeof stage.path, "%s/socket", stage.folder);
    assert_int_equal(batchrsa_open(stage.path, &stage.client), BATCHRSA_OK);
    stage.loop = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    assert_int_equal(epoll_ctl(stage.loop, EPOLL_CTL_ADD, batchrsa_fd(stage.client), &event), 0);
    *state = &stage;
    return 0;
}

int stage_teardown(void **state)
{
    struct stage *stage = *state;
    batchrsa_close(stage->client);
    close(stage->loop);
    close(stage->listener);
    close(stage->connection);
    unlink(stage->path);
    return rmdir(stage->folder);
}

void client_turn(struct stage *stage)
{
    struct epoll_event event;
    batchrsa_flush(stage->client);
    assert_int_equal(epoll_wait(stage->loop, &event, 1, PATIENCE_MS), 1);
    batchrsa_poll(stage->client);
}

static void run_client_until_readable(struct stage *stage, int descriptor)
{
    struct pollfd watched[] = {{.fd = descriptor, .events = POLLIN},
                               {.fd = stage->loop, .events = POLLIN}};
    for (;;) {
        batchrsa_flush(stage->client);
        assert_true(poll(watched, 2, PATIENCE_MS) > 0);
        if (watched[0].revents != 0) {
            return;
        }
        client_turn(stage);
    }
}

void daemon_listen(struct stage *stage)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path, stage->path, sizeof stage->path);
    stage->listener = socket(AF_UNIX, SOCK_STREAM, 0);
    assert_int_equal(bind(stage->listener, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(stage->listener, 8), 0);
}

void daemon_accept(struct stage *stage)
{
    run_client_until_readable(stage, stage->listener);
    daemon_hang_up(stage);
    stage->connection = accept(stage->listener, NULL, NULL);
    assert_true(stage->connection >= 0);
}

void daemon_hang_up(struct stage *stage)
{
    close(stage->connection);
    stage->connection = -1;
}

bool daemon_has_input(const struct stage *stage)
{
    struct pollfd watched = {.fd = stage->connection, .events = POLLIN};
    return poll(&watched, 1, 0) == 1;
}

Batchrsa__Request *daemon_read(struct stage *stage)
{
    uint8_t bytes[FRAME_MAX_SIZE] = {0};
    size_t size = 0;
    struct frame frame;
    enum frame_state state = FRAME_PARTIAL;
    while ((state = frame_parse(bytes, size, &frame)) == FRAME_PARTIAL) {
        run_client_until_readable(stage, stage->connection);
        ssize_t count = read(stage->connection, bytes + size, frame.size - size);
        assert_true(count > 0);
        size += (size_t)count;
    }
    assert_int_equal(state, FRAME_COMPLETE);
    Batchrsa__Request *request = batchrsa__request__unpack(NULL, frame.body_size, frame.body);
    assert_non_null(request);
    return request;
}

uint64_t daemon_read_id(struct stage *stage)
{
    Batchrsa__Request *request = daemon_read(stage);
    uint64_t id = request->id;
    batchrsa__request__free_unpacked(request, NULL);
    return id;
}

void daemon_write(struct stage *stage, const void *bytes, size_t size)
{
    assert_int_equal(write(stage->connection, bytes, size), size);
}

static void send_response(struct stage *stage, Batchrsa__Response *response, uint64_t id)
{
    uint8_t frame[FRAME_MAX_SIZE];
    response->version = PROTOCOL_VERSION;
    response->id = id;
    daemon_write(stage, frame, frame_pack(&response->base, frame));
}

void daemon_answer(struct stage *stage, uint64_t id, const char *output)
{
    Batchrsa__Response response = BATCHRSA__RESPONSE__INIT;
    response.result_case = BATCHRSA__RESPONSE__RESULT_OUTPUT;
    response.output = (ProtobufCBinaryData){.len = strlen(output), .data = (uint8_t *)output};
    send_response(stage, &response, id);
}

void daemon_refuse(struct stage *stage, uint64_t id, Batchrsa__Error error)
{
    Batchrsa__Response response = BATCHRSA__RESPONSE__INIT;
    response.error = error;
    response.message = DAEMONS_WORDS;
    send_response(stage, &response, id);
}

void answer_record(void *context, enum batchrsa_error error, const uint8_t *output, size_t size)
{
    struct answer *answer = context;
    answer->calls++;
    answer->error = error;
    answer->size = size;
    if (error == BATCHRSA_OK) {
        memcpy(answer->output, output, size);
    }
}

struct batchrsa_request client_request(uint32_t timeout_ms)
{
    static const uint8_t ciphertext[256] = {1, 2, 3};
    struct batchrsa_request request = BATCHRSA_REQUEST_INIT;
    request.operation = BATCHRSA_DECRYPT_OAEP;
    request.input = ciphertext;
    request.input_size = sizeof ciphertext;
    request.timeout_ms = timeout_ms;
    return request;
}

batchrsa_ticket client_submit(struct stage *stage, uint32_t timeout_ms, struct answer *answer)
{
    struct batchrsa_request request = client_request(timeout_ms);
    batchrsa_ticket ticket = 0;
    *answer = (struct answer){0};
    assert_int_equal(batchrsa_submit(stage->client, &request, answer_record, answer, &ticket),
                     BATCHRSA_OK);
    return ticket;
}

void client_await(struct stage *stage, const struct answer *answer, enum batchrsa_error error)
{
    while (answer->calls == 0) {
        client_turn(stage);
    }
    assert_int_equal(answer->calls, 1);
    assert_int_equal(answer->error, error);
}

void client_await_output(struct stage *stage, const struct answer *answer, const char *output)
{
    client_await(stage, answer, BATCHRSA_OK);
    assert_int_equal(answer->size, strlen(output));
    assert_memory_equal(answer->output, output, answer->size);
}
