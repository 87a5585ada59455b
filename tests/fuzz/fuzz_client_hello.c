/*
 * The nginx module's parser of a client's unread bytes: a ClientHello or a ClientKeyExchange.
 * Every share that it returns lies inside the first record, after its own group and length fields.
 */
#include <string.h>

#include "nginx-module/openssl/speedups/flight.h"
#include "tests/fuzz/fuzz.h"

constexpr size_t RECORD_HEADER_SIZE = 5;
constexpr size_t SHARE_SIZE = 32;
constexpr size_t MLKEM768_KEY_SIZE = 1184;

/* Offsets from the start of the input; 0 if the share is absent. */
struct share_offsets {
    size_t plain;
    size_t hybrid;
    size_t key_exchange;
};

/* Parses a copy of exactly `size` bytes, so that ASan reports any read past its end. */
static struct share_offsets parse_prefix(const uint8_t *data, size_t size)
{
    uint8_t *copy = malloc(size > 0 ? size : 1);
    require(copy != nullptr, "malloc() succeeds");
    memcpy(copy, data, size);
    struct flight_shares shares = flight_hello_shares(copy, size);
    const uint8_t *key_exchange = flight_key_exchange_share(copy, size);
    struct share_offsets offsets = {
        .plain = shares.plain != nullptr ? (size_t)(shares.plain - copy) : 0,
        .hybrid = shares.hybrid != nullptr ? (size_t)(shares.hybrid - copy) : 0,
        .key_exchange = key_exchange != nullptr ? (size_t)(key_exchange - copy) : 0,
    };
    free(copy);
    return offsets;
}

static bool has_share(struct share_offsets offsets)
{
    return offsets.plain > 0 || offsets.hybrid > 0 || offsets.key_exchange > 0;
}

/* `header` is the fields that precede the share, with `gap` bytes between them and the share. */
static void check_share(const uint8_t *record, size_t record_size, size_t offset,
                        const char *header, size_t header_size, size_t gap)
{
    if (offset == 0) {
        return;
    }
    require(offset >= RECORD_HEADER_SIZE + header_size + gap && offset <= record_size &&
                record_size - offset >= SHARE_SIZE,
            "the share is inside the first record");
    require(memcmp(record + offset - gap - header_size, header, header_size) == 0,
            "the share follows its group and length fields");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct share_offsets offsets = parse_prefix(data, size);
    if (!has_share(offsets)) {
        return 0;
    }
    size_t record_size = RECORD_HEADER_SIZE + ((size_t)data[3] << 8 | data[4]);
    require(record_size <= size, "the first record is complete");
    check_share(data, record_size, offsets.plain, "\x00\x1d\x00\x20", 4, 0);
    check_share(data, record_size, offsets.hybrid, "\x11\xec\x04\xc0", 4, MLKEM768_KEY_SIZE);
    check_share(data, record_size, offsets.key_exchange, "\x20", 1, 0);

    struct share_offsets first_record = parse_prefix(data, record_size);
    require(memcmp(&first_record, &offsets, sizeof offsets) == 0,
            "bytes after the first record do not change the result");
    require(!has_share(parse_prefix(data, record_size - 1)), "a truncated record has no share");
    return 0;
}
