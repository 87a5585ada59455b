/*
 * What a client sends to the nginx module for cooperating clients: the offer and the key exchange.
 * The input is three bytes (settings, load, client), the offer after its length, and the exchange.
 * This file stands in for nginx and the main module, and calls the hooks in their order.
 */
/* NOLINTBEGIN(misc-unused-parameters): nginx and OpenSSL give these functions their shapes. */
#include "nginx-module/cooperative/ngx_cooperative.h"

#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/tls_pair.h"

enum {
    MAX_WAITING = 16,
    MAX_PUZZLE_BITS = 2,
    /* Above the modes, in the byte of settings. */
    REQUIRES_PUZZLES = 16,
    AIDED_IN_OVERLOAD = 32,
    /* In the client's byte. */
    USES_ECDHE = 1,
    USES_TLS_1_3 = 2,
    SOLVES = 4,
};

/* ---- What the module needs of nginx ---- */

int ngx_ssl_connection_index;
ngx_uint_t ngx_worker;
volatile ngx_msec_t ngx_current_msec;

static void *pool_block;

void *ngx_pcalloc(ngx_pool_t *pool, size_t size)
{
    require(pool_block == NULL, "a connection needs one block");
    pool_block = calloc(1, size);
    return pool_block;
}

void ngx_log_error_core(ngx_uint_t level, ngx_log_t *log, ngx_err_t err, const char *fmt, ...)
{
}

void ngx_ssl_error(ngx_uint_t level, ngx_log_t *log, ngx_err_t err, char *fmt, ...)
{
    require(false, fmt);
}

ngx_int_t ngx_cooperative_conf_error(ngx_conf_t *cf, ngx_cooperative_conf_t *conf, const char *fmt,
                                     ...)
{
    require(false, fmt);
    return NGX_ERROR;
}

/* ---- The handshake ---- */

static ngx_cooperative_conf_t settings;
static ngx_uint_t waiting;
static struct bytes offer;
static struct wire_terms terms;
static bool answered;

static int admit(SSL *ssl, void *unused)
{
    ngx_connection_t *connection = ngx_ssl_get_connection(ssl);
    return settings.hooks.admit(&settings.hooks, connection, waiting, MAX_WAITING) == NGX_OK &&
           settings.hooks.present(&settings.hooks, connection, 1) == NGX_OK;
}

static int add_offer(SSL *ssl, unsigned type, const unsigned char **out, size_t *size, int *alert,
                     void *unused)
{
    *out = offer.data;
    *size = offer.size;
    return 1;
}

static int check_terms(SSL *ssl, unsigned type, const unsigned char *in, size_t size, int *alert,
                       void *unused)
{
    struct wire_offer offered;
    require(wire_read_offer(&offered, offer.data, offer.size), "terms answer an offer");
    require(wire_read_terms(&terms, in, size), "a client can read the terms");
    const struct batchrsa_cooperative_terms *asked = &terms.asked;
    require((asked->modes & ~(offered.modes & settings.modes)) == 0, "both sides have the modes");
    require(!(asked->modes & BATCHRSA_ONE_CERTIFICATE) || asked->exponent >= offered.min_exponent,
            "the exponent is not below the client's least");
    require(asked->puzzle_bits <= MAX_PUZZLE_BITS, "the puzzle is not above the setting");
    return 1;
}

static void note_answer(int writing, int version, int type, const void *message, size_t size,
                        SSL *ssl, void *unused)
{
    answered |=
        writing && type == SSL3_RT_HANDSHAKE && *(const uint8_t *)message == SSL3_MT_SERVER_DONE;
}

static bool is_solution(const uint8_t *guess)
{
    uint8_t digest[WIRE_PUZZLE_SIZE];
    EVP_Digest(guess, WIRE_PUZZLE_SIZE, digest, NULL, EVP_sha256(), NULL);
    return memcmp(digest, terms.puzzle.digest, sizeof digest) == 0;
}

static void solve(uint8_t *out)
{
    memcpy(out, terms.puzzle.start, WIRE_PUZZLE_SIZE);
    for (uint32_t guess = 1; !is_solution(out); guess++) {
        require(guess >> terms.asked.puzzle_bits == 0, "the puzzle has a solution");
        wire_set_last_bits(out, terms.asked.puzzle_bits, guess);
    }
}

static void require_within(const uint8_t *part, size_t size, const uint8_t *body, size_t body_size)
{
    require(part == NULL || (part >= body && (size_t)(part - body) + size <= body_size),
            "the daemon is sent only what the client sent");
}

static void send_exchange(ngx_connection_t *connection, struct bytes input, bool solves)
{
    bool has_puzzle = terms.asked.modes & BATCHRSA_PUZZLES;
    uint8_t *body = OPENSSL_memdup(input.data, input.size);
    if (solves && has_puzzle && input.size >= WIRE_PUZZLE_SIZE) {
        solve(body + input.size - WIRE_PUZZLE_SIZE);
    }
    struct batchrsa_request request = BATCHRSA_REQUEST_INIT;
    request.operation = BATCHRSA_DECRYPT_PREMASTER;
    request.input = body;
    request.input_size = input.size;
    if (settings.hooks.amend(&settings.hooks, connection, waiting, MAX_WAITING, &request) ==
        NGX_OK) {
        require_within(request.input, request.input_size, body, input.size);
        require_within(request.sibling_power, request.input_size, body, input.size);
        require_within(request.aided_powers, AIDED_POWERS * request.input_size, body, input.size);
        require(!has_puzzle || is_solution(body + input.size - WIRE_PUZZLE_SIZE),
                "no work is done without the solution");
    }
    OPENSSL_free(body);
}

static SSL_CTX *server_context_new(void)
{
    static ngx_cooperative_member_t family[] = {{.exponent = 3},
                                                {.exponent = 5},
                                                {.exponent = 257},
                                                {.exponent = 65537},
                                                {.exponent = 65539}};
    static ngx_ssl_t ssl;
    static ngx_batchrsa_conf_t server = {.ssl_conf.ssl = &ssl};
    ngx_ssl_connection_index = SSL_get_ex_new_index(0, NULL, NULL, NULL, NULL);
    ssl.ctx = pair_server_context_new();
    SSL_CTX_set_cert_cb(ssl.ctx, admit, NULL);
    SSL_CTX_set_msg_callback(ssl.ctx, note_answer);
    settings.server = &server;
    settings.family.elts = family;
    settings.family.nelts = sizeof family / sizeof family[0];
    settings.puzzle_max_bits = MAX_PUZZLE_BITS;
    settings.modes = BATCHRSA_ALL_MODES;
    require(ngx_cooperative_hook_server(NULL, &settings) == NGX_OK,
            "the server callbacks are installed");
    return ssl.ctx;
}

static void take_settings(struct bytes *input)
{
    uint8_t choice = take_byte(input);
    settings.modes = choice & BATCHRSA_ALL_MODES;
    settings.puzzles = choice & REQUIRES_PUZZLES ? NGX_COOPERATIVE_REQUIRE : NGX_COOPERATIVE_ON;
    settings.client_aided =
        choice & AIDED_IN_OVERLOAD ? NGX_COOPERATIVE_OVERLOAD : NGX_COOPERATIVE_ALWAYS;
    settings.turn = 0;
    waiting = take_byte(input) % (MAX_WAITING + 1);
    ngx_current_msec += 60 * 1000; /* the last input's load has faded */
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static SSL_CTX *server_context;
    static SSL_CTX *client_context;
    if (server_context == NULL) {
        server_context = server_context_new();
        client_context = SSL_CTX_new(TLS_client_method());
        SSL_CTX_add_client_custom_ext(client_context, WIRE_EXTENSION_TYPE, add_offer, NULL, NULL,
                                      check_terms, NULL);
    }
    struct bytes input = {data, size};
    take_settings(&input);
    uint8_t manner = take_byte(&input);
    offer = take_sized(&input);
    terms = (struct wire_terms){0};
    answered = false;

    SSL *client = SSL_new(client_context);
    SSL_set_max_proto_version(client, manner & USES_TLS_1_3 ? TLS1_3_VERSION : TLS1_2_VERSION);
    SSL_set_cipher_list(client,
                        manner & USES_ECDHE ? "ECDHE-RSA-AES128-GCM-SHA256" : "AES128-GCM-SHA256");
    ngx_log_t log = {0};
    ngx_ssl_connection_t secured = {.connection = SSL_new(server_context)};
    ngx_connection_t connection = {.ssl = &secured, .log = &log};
    SSL_set_ex_data(secured.connection, ngx_ssl_connection_index, &connection);
    pair_begin_handshake(client, secured.connection);
    if (answered && input.size > 0) {
        send_exchange(&connection, input, manner & SOLVES);
    }
    SSL_free(secured.connection);
    SSL_free(client);
    free(pool_block);
    pool_block = NULL;
    return 0;
}
/* NOLINTEND(misc-unused-parameters) */
