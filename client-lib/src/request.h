/* Validating, queueing and cancelling requests. */
#ifndef CLIENT_LIB_REQUEST_H
#define CLIENT_LIB_REQUEST_H

#include "client_state.h"

/* Packs `message` into a new request, *queued. A timeout_ms of 0 selects the client's timeout. */
[[nodiscard]] enum batchrsa_error request_queue(batchrsa_client *client, Batchrsa__Request *message,
                                                struct request_summary summary, uint32_t timeout_ms,
                                                batchrsa_callback callback, void *context,
                                                struct pending_request **queued);

#endif
