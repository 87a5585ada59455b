/*
 * Makes OpenSSL return to its caller just before a private operation, and just
 * after it, as if the socket were not ready. The functions are in call order.
 */

#ifndef NGX_BATCHRSA_STALL_H
#define NGX_BATCHRSA_STALL_H


#include "ngx_batchrsa_openssl.h"


/* A reference is selected: the handshake becomes "armed", or "blocking". */
void ngx_batchrsa_arm_stall(ngx_batchrsa_handshake_t *hs);

/* From the info callback. */
void ngx_batchrsa_track_stall(ngx_batchrsa_handshake_t *hs, int where);

void ngx_batchrsa_stall_reads(ngx_batchrsa_handshake_t *hs);
void ngx_batchrsa_remove_stalls(ngx_batchrsa_handshake_t *hs);


#endif /* NGX_BATCHRSA_STALL_H */
