/*
 * Takes a handshake over from nginx for its private operation, and hands it
 * back. nginx knows only of waiting for the socket, so the TLS library first
 * stalls: it returns to nginx as if it had to read. A posted event then
 * replaces nginx's event handlers, and runs the handshake through the library's
 * driver.
 */

#ifndef NGX_BATCHRSA_HANDSHAKE_H
#define NGX_BATCHRSA_HANDSHAKE_H


#include "ngx_batchrsa_state.h"


/* How one TLS library pauses a handshake. */

struct ngx_batchrsa_driver_s {
    /* of hs->tls, which starts zeroed */
    size_t context_size;

    /* once, before the first run */
    void (*take_over)(ngx_batchrsa_handshake_t *hs);

    /*
     * Calls ngx_batchrsa_continue_handshake() and returns its result, or
     * resumes a paused call. Returns NGX_AGAIN if the operation pauses it, or
     * to leave the rest of the handshake to nginx.
     */
    ngx_int_t (*run)(ngx_batchrsa_handshake_t *hs);

    /* ends a paused call without output; hs->connection may be closed */
    void (*abort)(ngx_batchrsa_handshake_t *hs);

    /* undoes all changes to hs->ssl_conn; may be repeated, or follow the close
     */
    void (*release)(ngx_batchrsa_handshake_t *hs);
};


/* Returns the connection's handshake, new if it had none. NULL without memory.
 */
[[nodiscard]] ngx_batchrsa_handshake_t *
ngx_batchrsa_create_handshake(SSL                         *ssl_conn,
                              const ngx_batchrsa_driver_t *driver);

/* The library is about to return to nginx. Posts the takeover. */
void ngx_batchrsa_stall_handshake(ngx_batchrsa_handshake_t *hs);

/* For the driver. Returns NGX_OK, NGX_AGAIN or NGX_ERROR, over TCP or QUIC. */
[[nodiscard]] ngx_int_t
ngx_batchrsa_continue_handshake(ngx_batchrsa_handshake_t *hs);

/* For a handshake that is not paused, and needs nothing more from the module.
 */
void ngx_batchrsa_release_handshake(ngx_batchrsa_handshake_t *hs);


#endif /* NGX_BATCHRSA_HANDSHAKE_H */
