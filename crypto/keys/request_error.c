#include "keys/request_error.h"

#include <stdarg.h>
#include <stdio.h>

bool request_error_set(struct request_error *error, Batchrsa__Error code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error->code = code;
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    return false;
}

bool request_check_digest_size(const struct hash *hash, size_t size, struct request_error *error)
{
    return size == hash->size || request_error_set(error, ERROR_CODE(WRONG_LENGTH),
                                                   "digest has %zu bytes, expected %zu for %s",
                                                   size, hash->size, hash->name);
}
