#include "control/status.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "blocking.h"
#include "common/hex.h"
#include "completion.h"

/* The status has one enum. KEY_TYPE_P256 is "p256". */
static const char *format_key_type(char *text, int type)
{
    const ProtobufCEnumValue *value =
        protobuf_c_enum_descriptor_get_value(&batchrsa__key_type__descriptor, type);
    const char *name = value != nullptr ? value->name + strlen("KEY_TYPE_") : "unknown";
    size_t length = strlen(name);
    for (size_t i = 0; i < length; i++) {
        text[i] = (char)(name[i] | 0x20); /* whatever the locale; digits have the bit already */
    }
    text[length] = '\0';
    return text;
}

size_t status_count_values(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
    return field->label == PROTOBUF_C_LABEL_REPEATED
               ? *(const size_t *)((const char *)message + field->quantifier_offset)
               : 1;
}

void status_get_value(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                      size_t index, struct status_value *value)
{
    const void *array = (const char *)message + field->offset;
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        array = *(const void *const *)array;
    }
    *value = (struct status_value){.type = STATUS_ABSENT};
    switch (field->type) {
    case PROTOBUF_C_TYPE_BOOL:
        value->type = STATUS_BOOLEAN;
        value->number = ((const protobuf_c_boolean *)array)[index];
        break;
    case PROTOBUF_C_TYPE_UINT32:
        value->type = STATUS_NUMBER;
        value->number = ((const uint32_t *)array)[index];
        break;
    case PROTOBUF_C_TYPE_UINT64:
        value->type = STATUS_NUMBER;
        value->number = (double)((const uint64_t *)array)[index];
        break;
    case PROTOBUF_C_TYPE_STRING:
        value->type = STATUS_TEXT;
        value->text = ((char *const *)array)[index];
        break;
    case PROTOBUF_C_TYPE_ENUM:
        value->type = STATUS_TEXT;
        value->text = format_key_type(value->text_buffer, ((const int *)array)[index]);
        break;
    case PROTOBUF_C_TYPE_BYTES: {
        const ProtobufCBinaryData *bytes = (const ProtobufCBinaryData *)array + index;
        value->type = STATUS_TEXT;
        value->text =
            hex_encode(value->text_buffer, bytes->data, MIN(bytes->len, BATCHRSA_KEY_ID_SIZE));
        break;
    }
    case PROTOBUF_C_TYPE_MESSAGE:
        value->message = ((ProtobufCMessage *const *)array)[index];
        value->type = value->message != nullptr ? STATUS_MESSAGE : STATUS_ABSENT;
        break;
    default:
        break;
    }
}

struct status_reader {
    status_page_reader *read_page;
    void *context;
};

static enum batchrsa_error read_response(void *context, const Batchrsa__Response *response,
                                         ProtobufCBinaryData *token)
{
    if (response->result_case != BATCHRSA__RESPONSE__RESULT_STATUS) {
        return BATCHRSA_ERROR_PROTOCOL;
    }
    const struct status_reader *reader = context;
    *token = response->status->next_page_token;
    return reader->read_page(reader->context, response->status) ? BATCHRSA_OK
                                                                : BATCHRSA_ERROR_SYSTEM;
}

enum batchrsa_error status_read_pages(batchrsa_client *client, status_page_reader *read_page,
                                      void *context)
{
    Batchrsa__GetStatus get = BATCHRSA__GET_STATUS__INIT;
    Batchrsa__Request request = BATCHRSA__REQUEST__INIT;
    request.operation_case = BATCHRSA__REQUEST__OPERATION_GET_STATUS;
    request.get_status = &get;
    struct status_reader reader = {read_page, context};
    return client_read_pages(client, &request, summarize_operation("status", nullptr),
                             &get.page_token, read_response, &reader);
}

/* ---- batchrsa_status(): each value under its dotted path ---- */

enum {
    NAME_SIZE = 256
};

struct visitor {
    batchrsa_status_callback callback;
    void *context;
    char name[NAME_SIZE];
    size_t family_count; /* including earlier pages */
};

/* These two replace all of the name but its first length bytes, and return its new length. */
static size_t append_field(struct visitor *visitor, size_t length, const char *field)
{
    int added =
        snprintf(visitor->name + length, NAME_SIZE - length, "%s%s", length > 0 ? "." : "", field);
    return length + (size_t)added < NAME_SIZE ? length + (size_t)added : NAME_SIZE - 1;
}

static size_t append_index(struct visitor *visitor, size_t length, size_t index)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%zu", index);
    return append_field(visitor, length, digits);
}

static void visit_message(struct visitor *visitor, size_t length, const ProtobufCMessage *message)
{
    for (unsigned i = 0; message != nullptr && i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        size_t field_length = append_field(visitor, length, field->name);
        for (size_t j = 0; j < status_count_values(message, field); j++) {
            size_t value_length = field->label == PROTOBUF_C_LABEL_REPEATED
                                      ? append_index(visitor, field_length, j)
                                      : field_length;
            struct status_value value;
            status_get_value(message, field, j, &value);
            if (value.type == STATUS_MESSAGE) {
                visit_message(visitor, value_length, value.message);
            } else if (value.type != STATUS_ABSENT) {
                visitor->callback(visitor->context, visitor->name, value.text, value.number);
            }
        }
    }
}

static bool visit_page(void *context, const Batchrsa__Status *page)
{
    struct visitor *visitor = context;
    visit_message(visitor, append_field(visitor, 0, "daemon"), (ProtobufCMessage *)page->daemon);
    size_t length = append_field(visitor, 0, "families");
    for (size_t i = 0; i < page->n_families; i++) {
        visit_message(visitor, append_index(visitor, length, visitor->family_count++),
                      &page->families[i]->base);
    }
    return true;
}

enum batchrsa_error batchrsa_status(batchrsa_client *client, batchrsa_status_callback callback,
                                    void *context)
{
    if (callback == nullptr) {
        return client_set_error(client, BATCHRSA_ERROR_ARGUMENT,
                                summarize_operation("status", nullptr), "callback is NULL");
    }
    struct visitor visitor = {.callback = callback, .context = context};
    return status_read_pages(client, visit_page, &visitor);
}
