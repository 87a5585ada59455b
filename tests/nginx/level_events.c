/*
 * An nginx module that makes the workers' events level-triggered, as "use poll" does.
 * Debian builds nginx with epoll as its only event method.
 */
#include <ngx_config.h>

#include <ngx_core.h>
#include <ngx_event.h>

/* nginx and its modules choose the flags of each event from these variables. */
static ngx_int_t use_level_events(ngx_cycle_t *)
{
    ngx_event_flags = NGX_USE_LEVEL_EVENT;
    ngx_use_epoll_rdhup = 0;
    /* epoll's functions for whole connections are always edge-triggered. */
    ngx_event_actions.add_conn = nullptr;
    ngx_event_actions.del_conn = nullptr;
    return NGX_OK;
}

static ngx_core_module_t context = {.name = ngx_string("level_events")};

#pragma GCC visibility push(default)

ngx_module_t ngx_level_events_module = {
    NGX_MODULE_V1,
    .ctx = &context,
    .type = NGX_CORE_MODULE,
    .init_process = use_level_events,
};

ngx_module_t *ngx_modules[] = {&ngx_level_events_module, nullptr};
char *ngx_module_names[] = {"ngx_level_events_module", nullptr};
/* init_process runs after that of the event modules, and before that of any protocol module. */
char *ngx_module_order[] = {"ngx_level_events_module", "ngx_http_module", nullptr};

#pragma GCC visibility pop
