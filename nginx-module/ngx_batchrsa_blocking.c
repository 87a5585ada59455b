/*
 * Operations that cannot pause, as when a script signs. A daemon that is hung
 * or gone holds the worker up once. From then on they fail at once, until it
 * has answered the same request, which we keep sending in the background.
 */

#include "ngx_batchrsa_blocking.h"

#include "error_cause.h"


static ngx_msec_t ngx_batchrsa_now(void);
static void       ngx_batchrsa_begin_probing(ngx_batchrsa_peer_t     *peer,
                                             struct batchrsa_request *request,
                                             enum batchrsa_error      silence);
static void       ngx_batchrsa_probe(ngx_batchrsa_peer_t *peer);
static void ngx_batchrsa_probe_ended(void *context, enum batchrsa_error error,
                                     const uint8_t *output, size_t output_size);


#define ngx_batchrsa_is_silence(error)                                         \
    ((error) == BATCHRSA_ERROR_TIMED_OUT                                       \
     || (error) == BATCHRSA_ERROR_NO_DAEMON                                    \
     || (error) == BATCHRSA_ERROR_NO_KEY_SERVER                                \
     || (error) == BATCHRSA_ERROR_NO_PERMISSION)


enum batchrsa_error
ngx_batchrsa_call_blocking(ngx_batchrsa_call_t *call)
{
    struct batchrsa_request *request = &call->request;

    ngx_msec_t           start;
    enum batchrsa_error  error;
    ngx_batchrsa_peer_t *peer;

    peer = NULL;

    error = ngx_batchrsa_get_peer(call->socket, 1, &peer);
    if (error != BATCHRSA_OK) {
        return error;
    }

    if (peer->silence) {
        ngx_batchrsa_keep_detail(call, "not waited for again until it answers");
        return peer->silence;
    }

    /* a call that blocks the worker is never deferred */

    request->batch_delay.mode = BATCHRSA_BATCH_DELAY_EXACT;
    request->batch_delay.microseconds = 0;

    start = ngx_batchrsa_now();
    call->output_size = call->output_capacity;

    error =
        batchrsa_call(peer->client, request, call->output, &call->output_size);

    if (error != BATCHRSA_OK) {
        ngx_batchrsa_keep_detail(call, error_get_cause(peer->client));
    }

    /* a daemon that has never been there fails a call without a wait */

    if (ngx_batchrsa_is_silence(error)
        && ngx_batchrsa_now() - start >= request->timeout_ms / 2)
    {
        ngx_batchrsa_begin_probing(peer, request, error);
    }

    return error;
}


/* nginx's own clock stands still while the worker does. */

static ngx_msec_t
ngx_batchrsa_now(void)
{
    struct timespec now;

    (void) clock_gettime(CLOCK_MONOTONIC, &now);

    return (ngx_msec_t) now.tv_sec * 1000 + now.tv_nsec / 1000000;
}


static void
ngx_batchrsa_begin_probing(ngx_batchrsa_peer_t     *peer,
                           struct batchrsa_request *request,
                           enum batchrsa_error      silence)
{
    peer->silence = silence;
    peer->probe = *request;

    peer->probe.input = peer->probe_input;
    peer->probe.input_size =
        ngx_min(request->input_size, sizeof(peer->probe_input));

    ngx_memcpy(peer->probe_input, request->input, peer->probe.input_size);

    /* any answer will do, so the rest of what it points to can go */

    peer->probe.label = NULL;
    peer->probe.label_size = 0;
    peer->probe.sibling_power = NULL;
    peer->probe.sibling_exponent = 0;
    peer->probe.aided_powers = NULL;

    (void) batchrsa_set_option(peer->client, BATCHRSA_OPTION_FAIL_FAST, 0);

    ngx_batchrsa_probe(peer);
    batchrsa_flush(peer->client);
}


static void
ngx_batchrsa_probe(ngx_batchrsa_peer_t *peer)
{
    if (batchrsa_submit(peer->client, &peer->probe, ngx_batchrsa_probe_ended,
                        peer, NULL)
        != BATCHRSA_OK)
    {
        peer->silence = BATCHRSA_OK;
    }
}


static void
ngx_batchrsa_probe_ended(void *context, enum batchrsa_error error,
                         const uint8_t *output, size_t output_size)
{
    ngx_batchrsa_peer_t *peer = context;

    peer->silence = ngx_batchrsa_is_silence(error) ? error : BATCHRSA_OK;

    if (peer->silence) {
        ngx_batchrsa_probe(peer);
    }
}
