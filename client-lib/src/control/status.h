/* The daemon's status as protocol messages, read through their descriptors. */
#ifndef CLIENT_LIB_STATUS_H
#define CLIENT_LIB_STATUS_H

#include "batchrsa.h"
#include "proto/frame.h"

/* Returns false if it is out of memory. */
typedef bool status_page_reader(void *context, const Batchrsa__Status *page);

/* Blocks, and calls read_page for each page of the status. */
[[nodiscard]] enum batchrsa_error status_read_pages(batchrsa_client *client,
                                                    status_page_reader *read_page, void *context);

/* The value of a field, or of one element of a repeated field. */
struct status_value {
    enum status_value_type {
        STATUS_ABSENT,
        STATUS_BOOLEAN,
        STATUS_NUMBER,
        STATUS_TEXT,
        STATUS_MESSAGE,
    } type;
    double number;    /* also a boolean's 0 or 1 */
    const char *text; /* bytes are in hexadecimal, and a key type is like "p256" */
    const ProtobufCMessage *message;
    char text_buffer[2 * BATCHRSA_KEY_ID_SIZE + 1];
};

/* Returns 1 unless the field is repeated. */
size_t status_count_values(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field);

/* `index` is below status_count_values(). */
void status_get_value(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                      size_t index, struct status_value *value);

#endif
