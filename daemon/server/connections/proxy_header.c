#include "server/connections/proxy_header.h"

#include <string.h>

enum {
    FIXED_SIZE = 16,
    COMMAND_AT = 12,
    FAMILY_AT = 13,
    LENGTH_AT = 14,
    VERSION_2_PROXY = 0x21,

    FIELD_HEAD_SIZE = 3, /* a type and a length */
    FIELD_TLS = 0x20,
    FIELD_COMMON_NAME = 0x22,

    TLS_HEAD_SIZE = 5, /* flags, and the result of verifying */
    USES_TLS = 1,
    CERTIFICATE_IN_CONNECTION = 2,
    CERTIFICATE_IN_SESSION = 4, /* all that a resumed session has */
};

static const uint8_t SIGNATURE[COMMAND_AT] = {13, 10, 13, 10, 0, 13, 10, 'Q', 'U', 'I', 'T', 10};
/* By family: none, IPv4, IPv6 and Unix. */
static const size_t ADDRESS_SIZES[] = {0, 12, 36, 216};
static const char MALFORMED[] = "its PROXY header is malformed";

struct span {
    const uint8_t *data;
    size_t size;
};

static size_t read_length(const uint8_t *data)
{
    return (size_t)data[0] << 8 | data[1];
}

static struct span after(struct span span, size_t count)
{
    return (struct span){span.data + count, span.size - count};
}

/* False: the fields overrun, or the type comes twice. If it never does, found->data is NULL. */
static bool find_field(struct span fields, uint8_t type, struct span *found)
{
    *found = (struct span){0};
    while (fields.size >= FIELD_HEAD_SIZE) {
        struct span value = {fields.data + FIELD_HEAD_SIZE, read_length(fields.data + 1)};
        bool wanted = fields.data[0] == type;
        if (value.size > fields.size - FIELD_HEAD_SIZE || (wanted && found->data != NULL)) {
            return false;
        }
        if (wanted) {
            *found = value;
        }
        fields = after(fields, FIELD_HEAD_SIZE + value.size);
    }
    return fields.size == 0;
}

static const char *read_name(struct span fields, char name[PEER_NAME_SIZE])
{
    struct span tls;
    struct span common_name;
    if (!find_field(fields, FIELD_TLS, &tls)) {
        return MALFORMED;
    }
    if (tls.size < TLS_HEAD_SIZE || (tls.data[0] & USES_TLS) == 0) {
        return "its PROXY header tells of no TLS: HAProxy needs ssl and send-proxy-v2-ssl-cn";
    }
    /* HAProxy reports "verified" when there was no certificate too. */
    if ((tls.data[0] & (CERTIFICATE_IN_CONNECTION | CERTIFICATE_IN_SESSION)) == 0) {
        return "it showed no client certificate: HAProxy needs verify required";
    }
    if ((tls.data[1] | tls.data[2] | tls.data[3] | tls.data[4]) != 0) {
        return "its client certificate failed verification";
    }
    if (!find_field(after(tls, TLS_HEAD_SIZE), FIELD_COMMON_NAME, &common_name)) {
        return MALFORMED;
    }
    if (common_name.size == 0) {
        return "its certificate has no common name, or HAProxy lacks send-proxy-v2-ssl-cn";
    }
    if (common_name.size >= PEER_NAME_SIZE || memchr(common_name.data, 0, common_name.size)) {
        return "its certificate's common name is over 64 bytes, or holds a zero byte";
    }
    memcpy(name, common_name.data, common_name.size);
    return NULL;
}

const char *proxy_header_parse(const uint8_t *data, size_t size, struct proxy_header *header)
{
    *header = (struct proxy_header){0};
    if (memcmp(data, SIGNATURE, size < sizeof SIGNATURE ? size : sizeof SIGNATURE) != 0) {
        return "it sent no PROXY v2 header: HAProxy needs send-proxy-v2-ssl-cn";
    }
    if (size < FIXED_SIZE) {
        return NULL;
    }
    struct span body = {data + FIXED_SIZE, read_length(data + LENGTH_AT)};
    size_t family = data[FAMILY_AT] >> 4;
    if (data[COMMAND_AT] != VERSION_2_PROXY) {
        return "its PROXY header stands for no client, as that of a health check does";
    }
    if (FIXED_SIZE + body.size > PROXY_HEADER_MAX_SIZE) {
        return "its PROXY header is over 4 KiB";
    }
    if (family >= sizeof ADDRESS_SIZES / sizeof ADDRESS_SIZES[0] ||
        body.size < ADDRESS_SIZES[family]) {
        return MALFORMED;
    }
    if (size < FIXED_SIZE + body.size) {
        return NULL;
    }
    const char *fault = read_name(after(body, ADDRESS_SIZES[family]), header->name);
    header->size = fault == NULL ? FIXED_SIZE + body.size : 0;
    return fault;
}
