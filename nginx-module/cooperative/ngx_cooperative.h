/*
 * The module for cooperating clients. It links to no symbol of the batchrsa
 * module, so the two load in either order: it finds that module's settings for
 * each server, and leaves its hooks there.
 */

#ifndef NGX_COOPERATIVE_H
#define NGX_COOPERATIVE_H


#include "nginx-module/ngx_batchrsa.h"

#include "cooperative/wire.h"


#define NGX_COOPERATIVE_OFF      0
#define NGX_COOPERATIVE_ALWAYS   1 /* "batchrsa_client_aided" */
#define NGX_COOPERATIVE_OVERLOAD 2
#define NGX_COOPERATIVE_ON       1 /* "batchrsa_puzzles" */
#define NGX_COOPERATIVE_REQUIRE  2


typedef struct {
    uint32_t               exponent;
    struct batchrsa_key_id key;
} ngx_cooperative_member_t;


typedef struct {
    ngx_batchrsa_extension_t hooks; /* first: the hooks are given its address */
    ngx_batchrsa_conf_t     *server;

    ngx_array_t *references; /* patterns; NULL or empty: off */
    ngx_flag_t   sibling_powers;
    ngx_uint_t   client_aided;
    ngx_array_t *aided_files; /* a certificate and its reference */
    ngx_uint_t   puzzles;
    ngx_int_t    puzzle_max_bits;
    ngx_int_t    overload; /* 0: half of "batchrsa_max_waiting" */

    ngx_array_t family; /* members, by ascending exponent */
    ngx_uint_t  turn;
    SSL_CTX    *aided; /* only holds what aided_files name */

    uint32_t modes;
    unsigned inherited : 1; /* the server itself turns no mode on */
} ngx_cooperative_conf_t;


/* The same in http and stream. */

/* clang-format off */

#define ngx_cooperative_commands(levels, offset)                               \
                                                                               \
    { ngx_string("batchrsa_one_certificate"),                                  \
      (levels)|NGX_CONF_1MORE,                                                 \
      ngx_cooperative_set_files, offset,                                       \
      offsetof(ngx_cooperative_conf_t, references), NULL },                    \
                                                                               \
    { ngx_string("batchrsa_sibling_powers"),                                   \
      (levels)|NGX_CONF_FLAG,                                                  \
      ngx_conf_set_flag_slot, offset,                                          \
      offsetof(ngx_cooperative_conf_t, sibling_powers), NULL },                \
                                                                               \
    { ngx_string("batchrsa_client_aided"),                                     \
      (levels)|NGX_CONF_TAKE1,                                                 \
      ngx_conf_set_enum_slot, offset,                                          \
      offsetof(ngx_cooperative_conf_t, client_aided),                          \
      ngx_cooperative_aided_values },                                          \
                                                                               \
    { ngx_string("batchrsa_client_aided_certificate"),                         \
      (levels)|NGX_CONF_TAKE2,                                                 \
      ngx_cooperative_set_files, offset,                                       \
      offsetof(ngx_cooperative_conf_t, aided_files), NULL },                   \
                                                                               \
    { ngx_string("batchrsa_puzzles"),                                          \
      (levels)|NGX_CONF_TAKE1,                                                 \
      ngx_conf_set_enum_slot, offset,                                          \
      offsetof(ngx_cooperative_conf_t, puzzles),                               \
      ngx_cooperative_puzzle_values },                                         \
                                                                               \
    { ngx_string("batchrsa_puzzle_max_bits"),                                  \
      (levels)|NGX_CONF_TAKE1,                                                 \
      ngx_conf_set_num_slot, offset,                                           \
      offsetof(ngx_cooperative_conf_t, puzzle_max_bits),                       \
      &ngx_cooperative_bits_bounds },                                          \
                                                                               \
    { ngx_string("batchrsa_overload"),                                         \
      (levels)|NGX_CONF_TAKE1,                                                 \
      ngx_conf_set_num_slot, offset,                                           \
      offsetof(ngx_cooperative_conf_t, overload),                              \
      &ngx_cooperative_overload_bounds }

/* clang-format on */


/* ngx_http_cooperative_module.c, ngx_stream_cooperative_module.c */

extern ngx_module_t ngx_http_batchrsa_cooperative_module;
extern ngx_module_t ngx_stream_batchrsa_cooperative_module;


/* ngx_cooperative_conf.c */

extern ngx_conf_enum_t       ngx_cooperative_aided_values[];
extern ngx_conf_enum_t       ngx_cooperative_puzzle_values[];
extern ngx_conf_num_bounds_t ngx_cooperative_bits_bounds;
extern ngx_conf_num_bounds_t ngx_cooperative_overload_bounds;

char *ngx_cooperative_set_files(ngx_conf_t *cf, ngx_command_t *cmd, void *conf);
[[nodiscard]] void *ngx_cooperative_create_main_conf(ngx_conf_t *cf);
[[nodiscard]] void *ngx_cooperative_create_conf(ngx_conf_t *cf);
[[nodiscard]] char *
ngx_cooperative_merge_conf(ngx_conf_t *cf, ngx_array_t *confs, void **srv_conf,
                           ngx_cooperative_conf_t *prev,
                           ngx_cooperative_conf_t *conf, char *batchrsa);
[[nodiscard]] ngx_int_t ngx_cooperative_init_servers(ngx_conf_t  *cf,
                                                     ngx_array_t *confs);

/* Logs the message, and where the server is. Returns NGX_ERROR. */
ngx_int_t ngx_cooperative_conf_error(ngx_conf_t             *cf,
                                     ngx_cooperative_conf_t *conf,
                                     const char             *fmt, ...);


/* ngx_cooperative_keys.c */

[[nodiscard]] ngx_int_t
ngx_cooperative_read_family(ngx_conf_t *cf, ngx_cooperative_conf_t *conf);
[[nodiscard]] ngx_int_t
ngx_cooperative_read_aided(ngx_conf_t *cf, ngx_cooperative_conf_t *conf);


/* ngx_cooperative_load.c; limit is "batchrsa_max_waiting" */

/* Notes how many handshakes wait now, and returns the load. */
ngx_uint_t ngx_cooperative_load(ngx_uint_t waiting);
ngx_uint_t ngx_cooperative_overload(ngx_cooperative_conf_t *conf,
                                    ngx_uint_t              limit);

/* Whether a handshake whose puzzle had these bits may join those that wait. */
ngx_uint_t ngx_cooperative_has_place(ngx_cooperative_conf_t *conf,
                                     ngx_uint_t bits, ngx_uint_t waiting,
                                     ngx_uint_t limit);
void       ngx_cooperative_log_refusal(ngx_connection_t *c);


/* ngx_cooperative_handshake.c */

[[nodiscard]] ngx_int_t
ngx_cooperative_hook_server(ngx_conf_t *cf, ngx_cooperative_conf_t *conf);


#endif /* NGX_COOPERATIVE_H */
