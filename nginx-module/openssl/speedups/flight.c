#include "flight.h"

#include "lanes/lanes.h"

enum {
    RECORD_HANDSHAKE = 22,
    CLIENT_HELLO = 1,
    CLIENT_KEY_EXCHANGE = 16,
    VERSION_BYTES = 2,
    RANDOM_BYTES = 32,
    EXTENSION_KEY_SHARE = 51,
    GROUP_X25519 = 0x001d,
    GROUP_X25519_MLKEM768 = 0x11ec,
    MLKEM768_KEY_BYTES = 1184
};

struct reader {
    const uint8_t *next;
    size_t left;
};

/* What is cut short comes out empty, and so does all that follows it. */
static struct reader take(struct reader *from, size_t size)
{
    if (size > from->left) {
        from->left = 0;
        return *from;
    }
    struct reader taken = {from->next, size};
    from->next += size;
    from->left -= size;
    return taken;
}

static size_t take_number(struct reader *from, size_t size)
{
    struct reader digits = take(from, size);
    size_t number = 0;
    for (size_t i = 0; i < digits.left; i++) {
        number = number << 8 | digits.next[i];
    }
    return number;
}

static struct reader take_vector(struct reader *from, size_t length_size)
{
    return take(from, take_number(from, length_size));
}

static struct reader first_message(const uint8_t *flight, size_t size, size_t type)
{
    const struct reader nothing = {flight, 0};
    struct reader all = {flight, size};
    if (take_number(&all, 1) != RECORD_HANDSHAKE) {
        return nothing;
    }
    take(&all, VERSION_BYTES);
    struct reader record = take_vector(&all, 2);
    return take_number(&record, 1) == type ? take_vector(&record, 3) : nothing;
}

static struct flight_shares read_key_shares(struct reader entries)
{
    struct flight_shares found = {0};
    while (entries.left > 0) {
        size_t group = take_number(&entries, 2);
        struct reader share = take_vector(&entries, 2);
        if (group == GROUP_X25519 && share.left == X25519_BYTES) {
            found.plain = share.next;
        }
        if (group == GROUP_X25519_MLKEM768 && share.left == MLKEM768_KEY_BYTES + X25519_BYTES) {
            found.hybrid = share.next + MLKEM768_KEY_BYTES;
        }
    }
    return found;
}

struct flight_shares flight_hello_shares(const uint8_t *flight, size_t size)
{
    struct reader hello = first_message(flight, size, CLIENT_HELLO);
    take(&hello, VERSION_BYTES + RANDOM_BYTES);
    take_vector(&hello, 1); /* the session */
    take_vector(&hello, 2); /* the ciphers */
    take_vector(&hello, 1); /* the kinds of compression */
    struct reader extensions = take_vector(&hello, 2);
    while (extensions.left > 0) {
        size_t type = take_number(&extensions, 2);
        struct reader body = take_vector(&extensions, 2);
        if (type == EXTENSION_KEY_SHARE) {
            return read_key_shares(take_vector(&body, 2));
        }
    }
    return (struct flight_shares){0};
}

const uint8_t *flight_key_exchange_share(const uint8_t *flight, size_t size)
{
    struct reader message = first_message(flight, size, CLIENT_KEY_EXCHANGE);
    struct reader share = take_vector(&message, 1);
    return share.left == X25519_BYTES ? share.next : NULL;
}
