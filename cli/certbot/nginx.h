/* What the deploy hook needs from nginx. */
#ifndef CLI_CERTBOT_NGINX_H
#define CLI_CERTBOT_NGINX_H

struct nginx_account {
    char *user;
    char *group; /* NULL for the user's own */
};

/* Returns the account of nginx's workers. The caller frees both strings. */
struct nginx_account get_nginx_account(void);

/* Runs `nginx -t`. Unless `quiet` is set, nginx reports the error. */
[[nodiscard]] bool test_nginx_config(bool quiet);

[[nodiscard]] bool reload_nginx(void);

#endif
