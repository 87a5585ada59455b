/* Private operations that cannot pause. */

#ifndef NGX_BATCHRSA_BLOCKING_H
#define NGX_BATCHRSA_BLOCKING_H


#include "ngx_batchrsa_peer.h"


[[nodiscard]] enum batchrsa_error
ngx_batchrsa_call_blocking(ngx_batchrsa_call_t *call);


#endif /* NGX_BATCHRSA_BLOCKING_H */
