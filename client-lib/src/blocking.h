/* Blocking requests that return a whole Response: status, key lists and reload. */
#ifndef CLIENT_LIB_BLOCKING_H
#define CLIENT_LIB_BLOCKING_H

#include "client_state.h"

/*
 * Sends the request and blocks. *response becomes the daemon's response, even one that reports an
 * error, or NULL if none came; the caller frees it. Not for operations that return a secret.
 */
[[nodiscard]] enum batchrsa_error client_exchange(batchrsa_client *client,
                                                  Batchrsa__Request *request,
                                                  struct request_summary summary,
                                                  Batchrsa__Response **response);

/* Processes one page of a response, and sets *token to the token of the next page. */
typedef enum batchrsa_error page_reader(void *context, const Batchrsa__Response *page,
                                        ProtobufCBinaryData *token);

/* Repeats the request, of which `token` is a field, until the last page. */
[[nodiscard]] enum batchrsa_error client_read_pages(batchrsa_client *client,
                                                    Batchrsa__Request *request,
                                                    struct request_summary summary,
                                                    ProtobufCBinaryData *token,
                                                    page_reader *read_page, void *context);

#endif
