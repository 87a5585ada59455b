#include "ngx_batchrsa_driver.h"

#include <pthread.h>

#include "ngx_batchrsa_blocking.h"
#include "ngx_batchrsa_operation.h"
#include "ngx_batchrsa_stall.h"
#include "ngx_batchrsa_tls.h"
#include "provider/embed.h"


typedef struct {
    SSL_verify_cb   callback;
    X509_STORE_CTX *store;
    int             ok;
} ngx_batchrsa_verify_call_t;


static void      ngx_batchrsa_driver_take_over(ngx_batchrsa_handshake_t *hs);
static ngx_int_t ngx_batchrsa_driver_run(ngx_batchrsa_handshake_t *hs);
static void      ngx_batchrsa_driver_abort(ngx_batchrsa_handshake_t *hs);
static void      ngx_batchrsa_driver_release(ngx_batchrsa_handshake_t *hs);
static ngx_int_t ngx_batchrsa_enter_fiber(ngx_batchrsa_handshake_t *hs);
static void      ngx_batchrsa_fiber_handler(void *data);
static batchrsa_hook ngx_batchrsa_provider_hook;
static ngx_int_t     ngx_batchrsa_run_operation(ngx_batchrsa_handshake_t *hs,
                                                ngx_batchrsa_call_t      *call);
static int  ngx_batchrsa_verify_callback(int ok, X509_STORE_CTX *store);
static void ngx_batchrsa_call_verify(void *data);


const ngx_batchrsa_driver_t ngx_batchrsa_openssl_driver = {
    .context_size = sizeof(ngx_batchrsa_tls_handshake_t),
    .take_over = ngx_batchrsa_driver_take_over,
    .run = ngx_batchrsa_driver_run,
    .abort = ngx_batchrsa_driver_abort,
    .release = ngx_batchrsa_driver_release,
};

ngx_batchrsa_handshake_t *ngx_batchrsa_current_handshake;

static pthread_t ngx_batchrsa_worker_thread;


void
ngx_batchrsa_tls_init_process(void)
{
    ngx_batchrsa_worker_thread = pthread_self();

    batchrsa_provider_set_hook(ngx_batchrsa_provider_hook, NULL);
}


static void
ngx_batchrsa_driver_take_over(ngx_batchrsa_handshake_t *hs)
{
    if (hs->quic) {
        return;
    }

    hs->tls->saved_verify_callback = SSL_get_verify_callback(hs->ssl_conn);

    if (hs->tls->saved_verify_callback) {
        SSL_set_verify(hs->ssl_conn, SSL_get_verify_mode(hs->ssl_conn),
                       ngx_batchrsa_verify_callback);
    }

    ngx_batchrsa_stall_reads(hs);
}


static ngx_int_t
ngx_batchrsa_driver_run(ngx_batchrsa_handshake_t *hs)
{
    if (hs->tls->fiber) {
        /* the error queue is the thread's, and others have used it meanwhile */

        ERR_clear_error();

    } else {
        hs->tls->fiber = ngx_batchrsa_fiber_get(ngx_batchrsa_fiber_handler, hs,
                                                hs->connection->log);

        if (hs->tls->fiber == NULL) {
            return NGX_ERROR;
        }
    }

    return ngx_batchrsa_enter_fiber(hs);
}


/*
 * The operation fails, OpenSSL frees what it holds, and the info callback exits
 * the fiber before nginx's code can see the failure.
 */

static void
ngx_batchrsa_driver_abort(ngx_batchrsa_handshake_t *hs)
{
    (void) ERR_set_mark();
    (void) ngx_batchrsa_enter_fiber(hs);
    (void) ERR_pop_to_mark();
}


static void
ngx_batchrsa_driver_release(ngx_batchrsa_handshake_t *hs)
{
    if (ngx_batchrsa_current_handshake == hs) {
        ngx_batchrsa_current_handshake = NULL;
    }

    if (hs->tls->saved_verify_callback) {
        SSL_set_verify(hs->ssl_conn, SSL_get_verify_mode(hs->ssl_conn),
                       hs->tls->saved_verify_callback);
        hs->tls->saved_verify_callback = NULL;
    }

    /* last, since it may free hs->ssl_conn */

    ngx_batchrsa_remove_stalls(hs);
}


static ngx_int_t
ngx_batchrsa_enter_fiber(ngx_batchrsa_handshake_t *hs)
{
    ngx_int_t                 rc;
    ngx_batchrsa_handshake_t *previous;

    previous = ngx_batchrsa_current_handshake;

    ngx_batchrsa_current_handshake = hs;
    rc = ngx_batchrsa_fiber_run(hs->tls->fiber);
    ngx_batchrsa_current_handshake = previous;

    if (rc == NGX_AGAIN) {
        return NGX_AGAIN;
    }

    hs->tls->fiber = NULL;

    return hs->tls->rc;
}


static void
ngx_batchrsa_fiber_handler(void *data)
{
    ngx_batchrsa_handshake_t *hs = data;

    hs->tls->rc = ngx_batchrsa_continue_handshake(hs);
}


/* Runs inside the OpenSSL call that needs the private key. */

static enum batchrsa_hook_result
ngx_batchrsa_provider_hook(struct batchrsa_hook_call *hook_call, void *data)
{
    ngx_int_t                 rc;
    ngx_batchrsa_call_t       call;
    ngx_batchrsa_handshake_t *hs;

    if (!pthread_equal(pthread_self(), ngx_batchrsa_worker_thread)) {
        /* a thread of a pool, which may block */

        return BATCHRSA_HOOK_DECLINED;
    }

    call = (ngx_batchrsa_call_t){
        .request = *hook_call->request,
        .socket = hook_call->socket_path,
        .output = hook_call->output,
        .output_capacity = hook_call->output_capacity,
    };

    hs = ngx_batchrsa_current_handshake;

    if (hs && ngx_batchrsa_get_conf(hs->ssl_conn)
        && (hs->state == ngx_batchrsa_st_running
            || hs->state == ngx_batchrsa_st_blocking
            || hs->state == ngx_batchrsa_st_rejected))
    {
        /* a failure is logged already, so the provider gets no error code */

        rc = ngx_batchrsa_run_operation(hs, &call);
        hook_call->error = BATCHRSA_OK;

    } else {
        /* it is not part of a handshake, as when a script signs */

        call.request.timeout_ms = hook_call->timeout_ms;

        hook_call->error = ngx_batchrsa_call_blocking(&call);
        ngx_batchrsa_keep_detail(hook_call, call.detail);

        rc = (hook_call->error == BATCHRSA_OK) ? NGX_OK : NGX_ERROR;
    }

    hook_call->output_size = call.output_size;

    return rc == NGX_OK ? BATCHRSA_HOOK_DONE : BATCHRSA_HOOK_FAILED;
}


static ngx_int_t
ngx_batchrsa_run_operation(ngx_batchrsa_handshake_t *hs,
                           ngx_batchrsa_call_t      *call)
{
    ngx_int_t rc;

    rc = ngx_batchrsa_start_operation(hs, call);

    if (rc != NGX_AGAIN) {
        return rc;
    }

    ngx_batchrsa_fiber_pause(hs->tls->fiber);

    if (hs->state == ngx_batchrsa_st_aborted) {
        return NGX_ERROR;
    }

    return ngx_batchrsa_finish_operation(hs, call);
}


/* A client's certificate comes before its RSA key exchange, so on the fiber. */

static int
ngx_batchrsa_verify_callback(int ok, X509_STORE_CTX *store)
{
    ngx_batchrsa_verify_call_t call = {
        ngx_batchrsa_current_handshake->tls->saved_verify_callback, store, ok};

    ngx_batchrsa_call_out(ngx_batchrsa_call_verify, &call);

    return call.ok;
}


static void
ngx_batchrsa_call_verify(void *data)
{
    ngx_batchrsa_verify_call_t *call = data;

    call->ok = call->callback(call->ok, call->store);
}


void
ngx_batchrsa_call_out(ngx_batchrsa_fiber_pt handler, void *data)
{
    ngx_batchrsa_handshake_t *hs;

    hs = ngx_batchrsa_current_handshake;

    if (hs == NULL || hs->tls->fiber == NULL) {
        handler(data);
        return;
    }

    /* a reference that the handler uses is not this handshake's */

    ngx_batchrsa_current_handshake = NULL;
    ngx_batchrsa_fiber_call_out(hs->tls->fiber, handler, data);
    ngx_batchrsa_current_handshake = hs;
}
