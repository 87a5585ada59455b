/* The configuration code that the http, stream and mail modules share. */

#ifndef NGX_BATCHRSA_CONF_H
#define NGX_BATCHRSA_CONF_H


#include "ngx_batchrsa.h"


typedef struct {
    ngx_array_t         servers; /* pointers to their ngx_batchrsa_conf_t */
    ngx_pool_cleanup_t *older;   /* the last from before the block began */
} ngx_batchrsa_main_conf_t;


extern ngx_conf_post_t       ngx_batchrsa_socket_post;
extern ngx_conf_post_t       ngx_batchrsa_timeout_post;
extern ngx_conf_num_bounds_t ngx_batchrsa_max_waiting_bounds;


[[nodiscard]] void *ngx_batchrsa_create_main_conf(ngx_conf_t *cf);
[[nodiscard]] void *ngx_batchrsa_create_conf(ngx_conf_t *cf);
[[nodiscard]] char *ngx_batchrsa_merge_conf(ngx_conf_t *cf, void *parent,
                                            void *child);

/* After nginx has created every SSL_CTX of the block. */
[[nodiscard]] ngx_int_t
ngx_batchrsa_init_servers(ngx_conf_t *cf, ngx_batchrsa_main_conf_t *main_conf);
[[nodiscard]] ngx_int_t
ngx_batchrsa_init_clients(ngx_conf_t *cf, ngx_batchrsa_main_conf_t *main_conf,
                          ngx_batchrsa_conf_t   *block,
                          ngx_batchrsa_origin_pt find_origin);

/* Returns NULL if this nginx lacks the module. */
[[nodiscard]] ngx_module_t *ngx_batchrsa_find_module(ngx_conf_t *cf,
                                                     char       *name);


extern ngx_module_t ngx_http_batchrsa_module;
extern ngx_module_t ngx_stream_batchrsa_module;
extern ngx_module_t ngx_mail_batchrsa_module;

/* For init_conf, since mail has no postconfiguration. */
[[nodiscard]] ngx_int_t ngx_mail_batchrsa_init(ngx_conf_t *cf);


#endif /* NGX_BATCHRSA_CONF_H */
