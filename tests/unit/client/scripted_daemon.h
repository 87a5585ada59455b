/*
 * The daemon's end of a socket, worked step by step from the test's own thread, and a client of it
 * in an edge-triggered event loop. A step that does not happen fails the test.
 */
#ifndef TESTS_SCRIPTED_DAEMON_H
#define TESTS_SCRIPTED_DAEMON_H

#include "batchrsa.h"
#include "proto/frame.h"

/* Longer than any test may take, however busy the machine is. */
enum {
    LONG_TIMEOUT_MS = 600000
};

/* The message that goes with every error. */
#define DAEMONS_WORDS "in its own words"

struct stage {
    char folder[32];
    char path[64];
    int listener;
    int connection;
    batchrsa_client *client;
    int loop;
};

/* What a request's callback was given. */
struct answer {
    unsigned calls;
    enum batchrsa_error error;
    uint8_t output[BATCHRSA_MAX_OUTPUT];
    size_t size;
};

/* cmocka fixtures. The daemon does not listen yet. */
int stage_setup(void **state);
int stage_teardown(void **state);
#define STAGED(test) cmocka_unit_test_setup_teardown(test, stage_setup, stage_teardown)

void daemon_listen(struct stage *stage);
/* Runs the client's loop until it has connected. */
void daemon_accept(struct stage *stage);
void daemon_hang_up(struct stage *stage);
bool daemon_has_input(const struct stage *stage);
/* Runs the client's loop until a request has come. The caller frees it. */
Batchrsa__Request *daemon_read(struct stage *stage);
uint64_t daemon_read_id(struct stage *stage);
void daemon_write(struct stage *stage, const void *bytes, size_t size);
void daemon_answer(struct stage *stage, uint64_t id, const char *output);
void daemon_refuse(struct stage *stage, uint64_t id, Batchrsa__Error error);

void answer_record(void *context, enum batchrsa_error error, const uint8_t *output, size_t size);
struct batchrsa_request client_request(uint32_t timeout_ms);
batchrsa_ticket client_submit(struct stage *stage, uint32_t timeout_ms, struct answer *answer);
/* Sleeps until the client's descriptor signals, and polls once. */
void client_turn(struct stage *stage);
void client_await(struct stage *stage, const struct answer *answer, enum batchrsa_error error);
void client_await_output(struct stage *stage, const struct answer *answer, const char *output);

#endif
