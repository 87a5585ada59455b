/*
 * link-relay DELAY FD FD: copies packets between two tun descriptors, and delays each by DELAY.
 * It stands in for netem, which not every kernel has. tests/support/hosts/delayed_link.py starts
 * it.
 */
#include <err.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/units.h"

enum {
    MTU = 1500,
    QUEUE_CAPACITY = 4096
};

struct packet {
    uint64_t due_time;
    size_t size;
    int destination;
    uint8_t bytes[MTU];
};

/* All packets have the same delay, so one FIFO serves both directions. */
static struct packet queue[QUEUE_CAPACITY];
static size_t received_count;
static size_t sent_count;

/* If the queue is full, the packet stays in the kernel's queue. */
static void receive_packet(int source, int destination, uint64_t delay)
{
    if (received_count - sent_count == QUEUE_CAPACITY) {
        return;
    }
    struct packet *packet = &queue[received_count++ % QUEUE_CAPACITY];
    ssize_t size = read(source, packet->bytes, sizeof packet->bytes);
    if (size < 0) {
        err(EXIT_FAILURE, "read from descriptor %d", source);
    }
    packet->due_time = clock_now() + delay;
    packet->destination = destination;
    packet->size = (size_t)size;
}

/* Returns the time until the next packet is due, or SECOND if the queue is empty. */
static uint64_t send_due_packets(void)
{
    for (; sent_count < received_count; sent_count++) {
        const struct packet *packet = &queue[sent_count % QUEUE_CAPACITY];
        uint64_t now = clock_now();
        if (packet->due_time > now) {
            return packet->due_time - now;
        }
        if (write(packet->destination, packet->bytes, packet->size) < 0) {
            err(EXIT_FAILURE, "write to descriptor %d", packet->destination);
        }
    }
    return SECOND;
}

int main(int argc, char **argv)
{
    uint64_t delay = 0;
    uint64_t first = 0;
    uint64_t second = 0;
    if (argc != 4 || !parse_duration(argv[1], &delay) ||
        !parse_number(argv[2], 0, INT_MAX, &first) || !parse_number(argv[3], 0, INT_MAX, &second)) {
        errx(2, "usage: link-relay DELAY FD FD");
    }
    struct pollfd ends[] = {{.fd = (int)first, .events = POLLIN},
                            {.fd = (int)second, .events = POLLIN}};
    for (;;) {
        uint64_t wait_time = send_due_packets();
        struct timespec timeout = {.tv_sec = (time_t)(wait_time / SECOND),
                                   .tv_nsec = (long)(wait_time % SECOND)};
        int ready_count = ppoll(ends, 2, &timeout, nullptr);
        for (size_t i = 0; ready_count > 0 && i < 2; i++) {
            if (ends[i].revents != 0) {
                receive_packet(ends[i].fd, ends[1 - i].fd, delay);
            }
        }
    }
}
