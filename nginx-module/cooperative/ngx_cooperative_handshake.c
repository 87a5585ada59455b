/*
 * A cooperating client's handshake, in the order of the calls:
 *
 *   parse_offer   OpenSSL reads the ClientHello
 *   admit         the load decides on the modes
 *   present       the certificate is chosen, and its key is a reference
 *   add_terms     the cipher is known, and OpenSSL writes the ServerHello
 *   amend         the ClientKeyExchange has come, and is bound for the daemon
 */

#include "ngx_cooperative.h"

#include <openssl/core_names.h>


typedef struct {
    struct wire_offer offer;

    /* from admit */
    uint32_t modes;
    uint32_t puzzle_bits;
    unsigned must_solve : 1;

    /* from present: the modes that the certificate allows */
    uint32_t possible;

    /* from add_terms */
    struct batchrsa_cooperative_terms asked;
    ngx_cooperative_member_t         *assigned;
    size_t                            modulus_size;
    u_char                            solution[WIRE_PUZZLE_SIZE];
    u_char                            message[WIRE_MAX_TERMS_SIZE];
} ngx_cooperative_handshake_t;


static int ngx_cooperative_parse_offer(SSL *ssl_conn, unsigned type,
                                       unsigned context, const u_char *in,
                                       size_t size, X509 *cert, size_t depth,
                                       int *alert, void *arg);
static ngx_int_t ngx_cooperative_admit(ngx_batchrsa_extension_t *ext,
                                       ngx_connection_t *c, ngx_uint_t waiting,
                                       ngx_uint_t limit);
static ngx_int_t ngx_cooperative_present(ngx_batchrsa_extension_t *ext,
                                         ngx_connection_t *c, ngx_uint_t own);
static int  ngx_cooperative_add_terms(SSL *ssl_conn, unsigned type,
                                      unsigned context, const u_char **out,
                                      size_t *size, X509 *cert, size_t depth,
                                      int *alert, void *arg);
static void ngx_cooperative_assign(ngx_cooperative_conf_t      *conf,
                                   ngx_cooperative_handshake_t *hs);
static void ngx_cooperative_name_sibling(ngx_cooperative_conf_t      *conf,
                                         ngx_cooperative_handshake_t *hs,
                                         EVP_PKEY *certified);
static ngx_int_t ngx_cooperative_set_puzzle(ngx_cooperative_handshake_t *hs,
                                            struct wire_puzzle *puzzle);
static ngx_int_t ngx_cooperative_amend(ngx_batchrsa_extension_t *ext,
                                       ngx_connection_t *c, ngx_uint_t waiting,
                                       ngx_uint_t               limit,
                                       struct batchrsa_request *request);


static int ngx_cooperative_index = -1;


ngx_int_t
ngx_cooperative_hook_server(ngx_conf_t *cf, ngx_cooperative_conf_t *conf)
{
    if (ngx_cooperative_index == -1) {
        ngx_cooperative_index = SSL_get_ex_new_index(0, NULL, NULL, NULL, NULL);
    }

    if (ngx_cooperative_index == -1
        || !SSL_CTX_add_custom_ext(conf->server->ssl_conf.ssl->ctx,
                                   WIRE_EXTENSION_TYPE, WIRE_EXTENSION_CONTEXT,
                                   ngx_cooperative_add_terms, NULL, conf,
                                   ngx_cooperative_parse_offer, NULL))
    {
        return ngx_cooperative_conf_error(cf, conf,
                                          "SSL_CTX_add_custom_ext() failed");
    }

    if (conf->modes) {
        conf->hooks.admit = ngx_cooperative_admit;
        conf->hooks.present = ngx_cooperative_present;
        conf->hooks.amend = ngx_cooperative_amend;
        conf->server->extension = &conf->hooks;
    }

    return NGX_OK;
}


static int
ngx_cooperative_parse_offer(SSL *ssl_conn, unsigned type, unsigned context,
                            const u_char *in, size_t size, X509 *cert,
                            size_t depth, int *alert, void *arg)
{
    ngx_connection_t            *c;
    struct wire_offer            offer;
    ngx_cooperative_handshake_t *hs;

    /* the number is for private use, so others may have their own for it */

    if (!wire_read_offer(&offer, in, size)) {
        return 1;
    }

    c = ngx_ssl_get_connection(ssl_conn);

    hs = ngx_pcalloc(c->pool, sizeof(ngx_cooperative_handshake_t));

    if (hs == NULL || !SSL_set_ex_data(ssl_conn, ngx_cooperative_index, hs)) {
        *alert = SSL_AD_INTERNAL_ERROR;
        return 0;
    }

    hs->offer = offer;

    return 1;
}


static ngx_int_t
ngx_cooperative_admit(ngx_batchrsa_extension_t *ext, ngx_connection_t *c,
                      ngx_uint_t waiting, ngx_uint_t limit)
{
    ngx_cooperative_conf_t *conf = (ngx_cooperative_conf_t *) ext;

    SSL                         *ssl_conn;
    uint32_t                     modes;
    ngx_uint_t                   load, overload, must_solve;
    ngx_cooperative_handshake_t *hs;

    overload = ngx_cooperative_overload(conf, limit);

    load = ngx_cooperative_load(waiting);
    load = ngx_min(load, overload);

    ssl_conn = c->ssl->connection;
    hs = SSL_get_ex_data(ssl_conn, ngx_cooperative_index);

    modes = (hs && SSL_version(ssl_conn) == TLS1_2_VERSION)
                ? hs->offer.modes & conf->modes
                : 0;

    must_solve = (conf->puzzles == NGX_COOPERATIVE_REQUIRE && load == overload);

    if (must_solve && !(modes & BATCHRSA_PUZZLES)) {
        ngx_cooperative_log_refusal(c);
        return NGX_DECLINED;
    }

    if (modes == 0) {
        return NGX_OK;
    }

    if (conf->client_aided == NGX_COOPERATIVE_OVERLOAD && load < overload) {
        modes &= ~BATCHRSA_CLIENT_AIDED;
    }

    if (modes & BATCHRSA_CLIENT_AIDED) {
        modes &= ~(BATCHRSA_ONE_CERTIFICATE | BATCHRSA_SIBLING_POWERS);
    }

    hs->modes = modes;
    hs->must_solve = must_solve;
    hs->puzzle_bits = conf->puzzle_max_bits * load / overload;

    return NGX_OK;
}


static ngx_int_t
ngx_cooperative_present(ngx_batchrsa_extension_t *ext, ngx_connection_t *c,
                        ngx_uint_t own)
{
    ngx_cooperative_conf_t *conf = (ngx_cooperative_conf_t *) ext;

    ngx_cooperative_handshake_t *hs;
    STACK_OF(X509) * chain;

    hs = SSL_get_ex_data(c->ssl->connection, ngx_cooperative_index);
    if (hs == NULL) {
        return NGX_OK;
    }

    /* all modes but puzzles depend on the server's own keys */

    hs->possible = own ? BATCHRSA_ALL_MODES : BATCHRSA_PUZZLES;

    if (!(hs->modes & hs->possible & BATCHRSA_CLIENT_AIDED)
        || conf->aided == NULL)
    {
        return NGX_OK;
    }

    chain = NULL;
    SSL_CTX_get0_chain_certs(conf->aided, &chain);

    if (!SSL_use_cert_and_key(c->ssl->connection,
                              SSL_CTX_get0_certificate(conf->aided),
                              SSL_CTX_get0_privatekey(conf->aided), chain, 1))
    {
        ngx_ssl_error(NGX_LOG_ERR, c->log, 0, "SSL_use_cert_and_key() failed");
        return NGX_ERROR;
    }

    return NGX_OK;
}


static int
ngx_cooperative_add_terms(SSL *ssl_conn, unsigned type, unsigned context,
                          const u_char **out, size_t *size, X509 *cert,
                          size_t depth, int *alert, void *arg)
{
    ngx_cooperative_conf_t *conf = arg;

    EVP_PKEY                    *certified;
    ngx_connection_t            *c;
    struct wire_terms            terms;
    ngx_cooperative_handshake_t *hs;

    hs = SSL_get_ex_data(ssl_conn, ngx_cooperative_index);

    if (hs == NULL || hs->modes == 0) {
        return 0;
    }

    if (SSL_CIPHER_get_kx_nid(SSL_get_pending_cipher(ssl_conn)) != NID_kx_rsa) {
        if (!hs->must_solve) {
            return 0;
        }

        /* its signature would come before any solution */

        c = ngx_ssl_get_connection(ssl_conn);
        c->ssl->handshake_rejected = 1;
        ngx_cooperative_log_refusal(c);

        *alert = SSL_AD_HANDSHAKE_FAILURE;
        return -1;
    }

    certified = X509_get0_pubkey(SSL_get_certificate(ssl_conn));

    hs->modes &= hs->possible;
    hs->modulus_size = EVP_PKEY_get_size(certified);
    hs->asked.modes = hs->modes & BATCHRSA_CLIENT_AIDED;

    if (hs->modes & BATCHRSA_ONE_CERTIFICATE) {
        ngx_cooperative_assign(conf, hs);
    }

    if (hs->modes & BATCHRSA_SIBLING_POWERS) {
        ngx_cooperative_name_sibling(conf, hs, certified);
    }

    if ((hs->modes & BATCHRSA_PUZZLES)
        && ngx_cooperative_set_puzzle(hs, &terms.puzzle) != NGX_OK)
    {
        *alert = SSL_AD_INTERNAL_ERROR;
        return -1;
    }

    terms.asked = hs->asked;

    *out = hs->message;
    *size = wire_write_terms(&terms, hs->message);

    return hs->asked.modes != 0;
}


/* The next member that the client accepts, if there is any. */

static void
ngx_cooperative_assign(ngx_cooperative_conf_t      *conf,
                       ngx_cooperative_handshake_t *hs)
{
    ngx_uint_t                n;
    ngx_cooperative_member_t *member;

    member = conf->family.elts;
    n = conf->family.nelts;

    if (member[n - 1].exponent < hs->offer.min_exponent) {
        return;
    }

    do {
        hs->assigned = &member[(conf->turn++ + ngx_worker) % n];
    } while (hs->assigned->exponent < hs->offer.min_exponent);

    hs->asked.modes |= BATCHRSA_ONE_CERTIFICATE;
    hs->asked.exponent = hs->assigned->exponent;
}


static void
ngx_cooperative_name_sibling(ngx_cooperative_conf_t      *conf,
                             ngx_cooperative_handshake_t *hs,
                             EVP_PKEY                    *certified)
{
    size_t                    exponent;
    ngx_uint_t                i, sibling;
    ngx_cooperative_member_t *member;

    exponent = hs->asked.exponent;

    if (exponent == 0
        && !EVP_PKEY_get_size_t_param(certified, OSSL_PKEY_PARAM_RSA_E,
                                      &exponent))
    {
        return;
    }

    member = conf->family.elts;

    for (i = 0; i < conf->family.nelts; i++) {
        sibling = sibling_of(i, conf->family.nelts);

        if (member[i].exponent == exponent && sibling != i) {
            hs->asked.modes |= BATCHRSA_SIBLING_POWERS;
            hs->asked.sibling_exponent = member[sibling].exponent;
        }
    }
}


/* The solution is random and stays here, so no other connection can use it. */

static ngx_int_t
ngx_cooperative_set_puzzle(ngx_cooperative_handshake_t *hs,
                           struct wire_puzzle          *puzzle)
{
    if (RAND_priv_bytes(hs->solution, WIRE_PUZZLE_SIZE) != 1
        || !EVP_Digest(hs->solution, WIRE_PUZZLE_SIZE, puzzle->digest, NULL,
                       EVP_sha256(), NULL))
    {
        return NGX_ERROR;
    }

    ngx_memcpy(puzzle->start, hs->solution, WIRE_PUZZLE_SIZE);
    wire_set_last_bits(puzzle->start, hs->puzzle_bits, 0);

    hs->asked.modes |= BATCHRSA_PUZZLES;
    hs->asked.puzzle_bits = hs->puzzle_bits;

    return NGX_OK;
}


static ngx_int_t
ngx_cooperative_amend(ngx_batchrsa_extension_t *ext, ngx_connection_t *c,
                      ngx_uint_t waiting, ngx_uint_t limit,
                      struct batchrsa_request *request)
{
    ngx_cooperative_conf_t *conf = (ngx_cooperative_conf_t *) ext;

    uint32_t                     modes;
    struct wire_layout           layout;
    ngx_cooperative_handshake_t *hs;

    (void) ngx_cooperative_load(waiting);

    hs = SSL_get_ex_data(c->ssl->connection, ngx_cooperative_index);

    if (!ngx_cooperative_has_place(conf, hs ? hs->asked.puzzle_bits : 0,
                                   waiting, limit))
    {
        ngx_cooperative_log_refusal(c);
        return NGX_DECLINED;
    }

    if (hs == NULL || hs->asked.modes == 0) {
        return NGX_OK;
    }

    modes = hs->asked.modes;
    layout = wire_layout(modes, hs->modulus_size);

    if (request->operation != BATCHRSA_DECRYPT_PREMASTER
        || request->input_size != layout.size)
    {
        ngx_log_error(NGX_LOG_INFO, c->log, 0,
                      "batchrsa: client sent a bad key exchange: "
                      "%uz bytes where the terms need %uz",
                      request->input_size, layout.size);
        return NGX_DECLINED;
    }

    if ((modes & BATCHRSA_PUZZLES)
        && CRYPTO_memcmp(request->input + layout.solution, hs->solution,
                         WIRE_PUZZLE_SIZE)
               != 0)
    {
        ngx_log_error(NGX_LOG_INFO, c->log, 0,
                      "batchrsa: client sent a wrong puzzle solution");
        return NGX_DECLINED;
    }

    request->input_size = hs->modulus_size;

    if (hs->assigned) {
        request->key = hs->assigned->key;
    }

    if (modes & BATCHRSA_SIBLING_POWERS) {
        request->sibling_exponent = hs->asked.sibling_exponent;
        request->sibling_power = request->input + layout.powers;
    }

    if (modes & BATCHRSA_CLIENT_AIDED) {
        request->aided_powers = request->input + layout.powers;
    }

    return NGX_OK;
}
