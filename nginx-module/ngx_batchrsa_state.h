/*
 * The state of a handshake that involves the daemon. Only
 * ngx_batchrsa_transition() changes it, by the table in ngx_batchrsa_state.c.
 *
 * A handshake that pauses and succeeds goes through
 *
 *   negotiating, armed, stalled, running, waiting, ready, completed, released.
 */

#ifndef NGX_BATCHRSA_STATE_H
#define NGX_BATCHRSA_STATE_H


#include "ngx_batchrsa_peer.h"


typedef enum {
    ngx_batchrsa_st_invalid = 0, /* marks the table's unused entries */

    /* nginx calls the TLS library */

    ngx_batchrsa_st_negotiating, /* no reference is selected */
    ngx_batchrsa_st_shedding, /* overload: fails unless it gets another key */
    ngx_batchrsa_st_rejected, /* fails at its operation, if not before */
    ngx_batchrsa_st_blocking, /* has a reference, and cannot pause */
    ngx_batchrsa_st_armed,    /* has a reference, and will stall */
    ngx_batchrsa_st_stalled,  /* returned to nginx; the takeover is posted */

    /* the module calls the TLS library, and owns the event handlers */

    ngx_batchrsa_st_running, /* has not reached its operation */
    ngx_batchrsa_st_waiting, /* paused: the daemon has the request */
    ngx_batchrsa_st_ready,   /* paused: the response is in; resume is posted */
    ngx_batchrsa_st_completed, /* the operation succeeded, or is not needed */
    ngx_batchrsa_st_failed,    /* the operation failed; an alert follows */
    ngx_batchrsa_st_aborted, /* ends without output: the socket may be closed */

    /* nginx calls the TLS library again */

    ngx_batchrsa_st_released,

    ngx_batchrsa_state_count
} ngx_batchrsa_state_e;


typedef enum {
    ngx_batchrsa_ev_shed, /* "batchrsa_max_waiting" withdrew the references */
    ngx_batchrsa_ev_deselect, /* the session resumes, or the key is local */
    ngx_batchrsa_ev_arm, /* a reference is selected, and the stall is set up */
    ngx_batchrsa_ev_block, /* a reference is selected, and cannot stall */
    ngx_batchrsa_ev_stall,
    ngx_batchrsa_ev_take_over,
    ngx_batchrsa_ev_submit,
    ngx_batchrsa_ev_respond,
    ngx_batchrsa_ev_succeed,
    ngx_batchrsa_ev_fail,  /* rejected, or the operation returned an error */
    ngx_batchrsa_ev_abort, /* the connection closed or timed out */
    ngx_batchrsa_ev_release,

    ngx_batchrsa_event_count
} ngx_batchrsa_event_e;


typedef struct ngx_batchrsa_handshake_s ngx_batchrsa_handshake_t;
typedef struct ngx_batchrsa_driver_s    ngx_batchrsa_driver_t;
typedef struct ngx_batchrsa_quic_s      ngx_batchrsa_quic_t;

/* defined in the directory of the TLS library */
typedef struct ngx_batchrsa_tls_handshake_s ngx_batchrsa_tls_handshake_t;


struct ngx_batchrsa_handshake_s {
    ngx_batchrsa_state_e state;

    /* nginx may close and reuse the connection before it destroys our pool */
    ngx_connection_t *connection;
    ngx_atomic_uint_t connection_number;
    SSL              *ssl_conn;

    const ngx_batchrsa_driver_t  *driver;
    ngx_batchrsa_tls_handshake_t *tls;
    ngx_batchrsa_quic_t          *quic; /* NULL over TCP */

    ngx_event_t          resume;
    ngx_event_handler_pt nginx_handler;

    /* in the states "waiting" and "ready" */
    ngx_batchrsa_call_t *call;
    ngx_batchrsa_peer_t *peer;
    batchrsa_ticket      ticket;

    /* a second ClientHello may select another server, which repeats each step
     */
    ngx_batchrsa_conf_t *admitted_by;
    ngx_batchrsa_conf_t *presented_by;
};


#define ngx_batchrsa_is_paused(hs)                                             \
    ((hs)->state == ngx_batchrsa_st_waiting                                    \
     || (hs)->state == ngx_batchrsa_st_ready)

#define ngx_batchrsa_is_rejection(state)                                       \
    ((state) == ngx_batchrsa_st_shedding                                       \
     || (state) == ngx_batchrsa_st_rejected                                    \
     || (state) == ngx_batchrsa_st_failed)

/* Each gives NULL for an object that the module has not seen. */

#define ngx_batchrsa_get_ctx_conf(ctx)                                         \
    ((ngx_batchrsa_conf_t *) SSL_CTX_get_ex_data(ctx, ngx_batchrsa_conf_index))

#define ngx_batchrsa_get_conf(ssl_conn)                                        \
    ngx_batchrsa_get_ctx_conf(SSL_get_SSL_CTX(ssl_conn))

#define ngx_batchrsa_get_handshake(ssl_conn)                                   \
    ((ngx_batchrsa_handshake_t *) SSL_get_ex_data(                             \
        ssl_conn, ngx_batchrsa_handshake_index))


extern int ngx_batchrsa_conf_index;
extern int ngx_batchrsa_handshake_index;

/* The number of this worker's handshakes in the state "waiting". */
extern ngx_uint_t ngx_batchrsa_waiting_count;


[[nodiscard]] ngx_int_t ngx_batchrsa_create_indexes(ngx_log_t *log);

/* An event that the table does not allow logs an alert, and changes nothing. */
void ngx_batchrsa_transition(ngx_batchrsa_handshake_t *hs,
                             ngx_batchrsa_event_e      event);


#endif /* NGX_BATCHRSA_STATE_H */
