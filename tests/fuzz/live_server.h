/* The real server inside the fuzzer's process, with one small key and no listening socket. */
#ifndef TESTS_FUZZ_LIVE_SERVER_H
#define TESTS_FUZZ_LIVE_SERVER_H

#include <stddef.h>
#include <stdint.h>

/*
 * Sends a stream on a new connection, `piece` bytes at a time, and reads until the server closes
 * it. Aborts unless each request had one answer and nothing is left behind. In the stream, 32 times
 * the letter K stand for the key's id.
 */
void live_server_converse(const uint8_t *stream, size_t size, size_t piece);

#endif
