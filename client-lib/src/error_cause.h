/* For a program that links the static archive, and composes its own log lines. */
#ifndef CLIENT_LIB_ERROR_CAUSE_H
#define CLIENT_LIB_ERROR_CAUSE_H

#include "batchrsa.h"

/*
 * Returns what batchrsa_error_detail() adds to batchrsa_strerror(), the key and the socket, or "".
 * It is for a log line that has those three already.
 */
const char *error_get_cause(const batchrsa_client *client);

#endif
