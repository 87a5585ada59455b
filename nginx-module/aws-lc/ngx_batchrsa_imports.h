/* Redirects the nginx executable's calls to a shared library's function. */

#ifndef NGX_BATCHRSA_IMPORTS_H
#define NGX_BATCHRSA_IMPORTS_H


#include "ngx_batchrsa.h"


/*
 * Writes replacement to the executable's global offset table. Calls from shared
 * objects, including this module, still reach the library. Logs a failure.
 */
[[nodiscard]] ngx_int_t ngx_batchrsa_redirect_import(const char *name,
                                                     uintptr_t   replacement,
                                                     ngx_log_t  *log);


#endif /* NGX_BATCHRSA_IMPORTS_H */
