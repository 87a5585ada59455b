/*
 * A server's settings and certificates, in http, stream or mail. This is also
 * all that the module in cooperative/ knows of this one.
 */

#ifndef NGX_BATCHRSA_H
#define NGX_BATCHRSA_H


#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_event.h>
#include <nginx.h>

#include "batchrsa.h"


#if (nginx_version < 1022000)
#error the batchrsa module needs nginx 1.22 or later
#endif

#if !(NGX_OPENSSL)
#error the batchrsa module needs an nginx configured with SSL
#endif


typedef struct ngx_batchrsa_conf_s      ngx_batchrsa_conf_t;
typedef struct ngx_batchrsa_extension_s ngx_batchrsa_extension_t;

/* defined in the directory of the TLS library */
typedef struct ngx_batchrsa_tls_conf_s ngx_batchrsa_tls_conf_t;

/*
 * The server on whose behalf nginx has made a connection, or NULL. Sets the
 * key's name as the configuration has it, if that is known.
 */
typedef ngx_batchrsa_conf_t *(*ngx_batchrsa_origin_pt)(ngx_connection_t *c,
                                                       ngx_str_t       **key);


/* A certificate with all that is sent or used with it. Each is counted. */

typedef struct {
    X509 *cert;
    STACK_OF(X509) * chain;
    EVP_PKEY *key;

    /* of members only */
    ngx_str_t  reference; /* as the configuration names it */
    ngx_uint_t pss;
} ngx_batchrsa_identity_t;


/* The same level's ssl_* settings, whose structure differs by protocol. */

typedef struct {
    ngx_ssl_t   *ssl;
    ngx_array_t *certificates;
    ngx_array_t *certificate_keys;

    /* all NULL where nginx does not staple */
    ngx_flag_t *stapling;
    ngx_flag_t *stapling_verify;
    ngx_str_t  *stapling_file;
    ngx_str_t  *stapling_responder;

    ngx_flag_t *compression; /* NULL where nginx has none */

    ngx_str_t *upstream_key; /* stream's "proxy_ssl_certificate_key" */

    const char *block; /* "server", or "block" for all of http or stream */
    ngx_str_t   name;  /* the first "server_name", which may be empty */
    u_char     *file;
    ngx_uint_t  line;
} ngx_batchrsa_ssl_conf_t;


/* Of a server, or of an SSL_CTX with which nginx is the client. */

struct ngx_batchrsa_conf_s {
    const char               *release; /* first, for an extension to check */
    ngx_batchrsa_extension_t *extension;

    ngx_flag_t enable;
    ngx_str_t  socket;
    ngx_msec_t timeout;
    ngx_int_t  max_waiting; /* 0: from worker_connections */

    /* "auto" unless the mode is EXACT; UNSET inherits */
    struct batchrsa_batch_delay batch_delay;

    ngx_batchrsa_ssl_conf_t ssl_conf;

    ngx_batchrsa_origin_pt find_origin; /* only a client has it */

    ngx_batchrsa_tls_conf_t *tls; /* set by ngx_batchrsa_tls_hook() */

    ngx_array_t members;    /* identities whose keys are RSA references */
    ngx_array_t others;     /* the rest, which are not dealt out */
    ngx_uint_t  references; /* of every type */
    ngx_uint_t  turn[2];    /* for RSA, and for RSA-PSS */

    ngx_array_t *reference_sockets; /* of ngx_str_t, or NULL */

    ngx_str_t *unread_key; /* of a lone pair, which only nginx has decoded */

    unsigned variables : 1;
    unsigned inherited : 1; /* "batchrsa" is not in the server's own block */
    unsigned stapling_deferred : 1;
    unsigned compressed : 1;
    unsigned lenient : 1; /* takes a reference without "batchrsa on" */
};


/*
 * How the module in cooperative/ takes part in a server's full handshakes.
 * Anything but NGX_OK refuses the handshake; the hook has logged why.
 * waiting counts the worker's handshakes, and limit is "batchrsa_max_waiting".
 */

struct ngx_batchrsa_extension_s {
    /* before the certificate is chosen */
    ngx_int_t (*admit)(ngx_batchrsa_extension_t *ext, ngx_connection_t *c,
                       ngx_uint_t waiting, ngx_uint_t limit);

    /* if its key is a reference; own is 0 if another module chose it */
    ngx_int_t (*present)(ngx_batchrsa_extension_t *ext, ngx_connection_t *c,
                         ngx_uint_t own);

    /* before a private operation goes to the daemon */
    ngx_int_t (*amend)(ngx_batchrsa_extension_t *ext, ngx_connection_t *c,
                       ngx_uint_t waiting, ngx_uint_t limit,
                       struct batchrsa_request *request);
};


#define ngx_batchrsa_has_prefix(str, prefix)                                   \
    (ngx_strncmp((str)->data, prefix, sizeof(prefix) - 1) == 0)


#endif /* NGX_BATCHRSA_H */
