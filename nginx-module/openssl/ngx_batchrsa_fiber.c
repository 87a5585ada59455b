/*
 * Fibers: stacks on which a call can pause. OpenSSL's async jobs do the same,
 * but have 32 KB with no guard page. Only the event loop runs fibers, so they
 * never nest.
 *
 * A fiber lasts as long as the worker, because glibc never frees the shadow
 * stack that makecontext() maps. An idle one gives back its pages instead.
 */

#include "ngx_batchrsa_fiber.h"

#include <setjmp.h>
#include <ucontext.h>


/* Address space; only the pages that a handshake touches become memory. */
#define NGX_BATCHRSA_STACK_SIZE ((size_t) 256 * 1024)
#define NGX_BATCHRSA_GUARD_SIZE ((size_t) 64 * 1024)

/* More than an idle fiber has in use, at the top of its stack. */
#define NGX_BATCHRSA_IDLE_SIZE ((size_t) 4 * 1024)

/* Fibers that stay unused for this many milliseconds give back their pages. */
#define NGX_BATCHRSA_TRIM_PERIOD 1000


struct ngx_batchrsa_fiber_s {
    ucontext_t            context;
    ngx_batchrsa_fiber_pt handler; /* NULL once it has returned */
    void                 *data;
    ngx_batchrsa_fiber_pt errand; /* for nginx's stack to call */
    void                 *errand_data;
    sigjmp_buf            start;
    u_char               *stack;
    ngx_queue_t           queue;
    ngx_msec_t            released;
};


static ngx_batchrsa_fiber_t *ngx_batchrsa_fiber_create(ngx_log_t *log);
static void                  ngx_batchrsa_fiber_main(void);
static void                  ngx_batchrsa_fiber_trim(ngx_event_t *ev);


static ucontext_t            ngx_batchrsa_event_loop;
static ngx_batchrsa_fiber_t *ngx_batchrsa_current_fiber;

/* the most recently used first, as its stack may still be in the cache */
static ngx_queue_t ngx_batchrsa_idle = {&ngx_batchrsa_idle, &ngx_batchrsa_idle};
static ngx_queue_t ngx_batchrsa_trimmed = {&ngx_batchrsa_trimmed,
                                           &ngx_batchrsa_trimmed};

/* nginx's debug log reads every timer's data as a connection */
static ngx_connection_t ngx_batchrsa_no_connection = {.fd = -1};

static ngx_event_t ngx_batchrsa_trim_event = {
    .data = &ngx_batchrsa_no_connection,
    .handler = ngx_batchrsa_fiber_trim,
    .cancelable = 1,
};


ngx_batchrsa_fiber_t *
ngx_batchrsa_fiber_get(ngx_batchrsa_fiber_pt handler, void *data,
                       ngx_log_t *log)
{
    ngx_queue_t          *pool, *q;
    ngx_batchrsa_fiber_t *fiber;

    pool = ngx_queue_empty(&ngx_batchrsa_idle) ? &ngx_batchrsa_trimmed
                                               : &ngx_batchrsa_idle;

    if (ngx_queue_empty(pool)) {
        fiber = ngx_batchrsa_fiber_create(log);
        if (fiber == NULL) {
            return NULL;
        }

    } else {
        q = ngx_queue_head(pool);
        ngx_queue_remove(q);

        fiber = ngx_queue_data(q, ngx_batchrsa_fiber_t, queue);
    }

    fiber->handler = handler;
    fiber->data = data;

    return fiber;
}


static ngx_batchrsa_fiber_t *
ngx_batchrsa_fiber_create(ngx_log_t *log)
{
    u_char               *mapping;
    ngx_batchrsa_fiber_t *fiber;

    fiber = ngx_calloc(sizeof(ngx_batchrsa_fiber_t), log);
    if (fiber == NULL) {
        return NULL;
    }

    mapping = mmap(NULL, NGX_BATCHRSA_GUARD_SIZE + NGX_BATCHRSA_STACK_SIZE,
                   PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);

    if (mapping == MAP_FAILED) {
        ngx_log_error(NGX_LOG_ALERT, log, ngx_errno,
                      "mmap() of a handshake's stack failed");
        ngx_free(fiber);
        return NULL;
    }

    fiber->stack = mapping + NGX_BATCHRSA_GUARD_SIZE;

    if (mprotect(fiber->stack, NGX_BATCHRSA_STACK_SIZE, PROT_READ | PROT_WRITE)
            == -1
        || getcontext(&fiber->context) == -1)
    {
        ngx_log_error(
            NGX_LOG_ALERT, log, ngx_errno,
            "mprotect() or getcontext() for a handshake's stack failed");
        (void) munmap(mapping,
                      NGX_BATCHRSA_GUARD_SIZE + NGX_BATCHRSA_STACK_SIZE);
        ngx_free(fiber);
        return NULL;
    }

    fiber->context.uc_stack.ss_sp = fiber->stack;
    fiber->context.uc_stack.ss_size = NGX_BATCHRSA_STACK_SIZE;

    makecontext(&fiber->context, ngx_batchrsa_fiber_main, 0);

    return fiber;
}


static void
ngx_batchrsa_fiber_main(void)
{
    ngx_batchrsa_fiber_t *fiber;

    for (;;) {
        if (sigsetjmp(ngx_batchrsa_current_fiber->start, 0) == 0) {
            fiber = ngx_batchrsa_current_fiber;
            fiber->handler(fiber->data);
        }

        fiber = ngx_batchrsa_current_fiber;
        fiber->handler = NULL;

        ngx_batchrsa_fiber_pause(fiber);
    }
}


ngx_int_t
ngx_batchrsa_fiber_run(ngx_batchrsa_fiber_t *fiber)
{
    do {
        if (fiber->errand) {
            fiber->errand(fiber->errand_data);
            fiber->errand = NULL;
        }

        ngx_batchrsa_current_fiber = fiber;

        (void) swapcontext(&ngx_batchrsa_event_loop, &fiber->context);

    } while (fiber->errand);

    if (fiber->handler) {
        return NGX_AGAIN;
    }

    fiber->released = ngx_current_msec;
    ngx_queue_insert_head(&ngx_batchrsa_idle, &fiber->queue);

    if (!ngx_batchrsa_trim_event.timer_set) {
        ngx_batchrsa_trim_event.log = ngx_cycle->log;
        ngx_add_timer(&ngx_batchrsa_trim_event, NGX_BATCHRSA_TRIM_PERIOD);
    }

    return NGX_OK;
}


void
ngx_batchrsa_fiber_pause(ngx_batchrsa_fiber_t *fiber)
{
    (void) swapcontext(&fiber->context, &ngx_batchrsa_event_loop);
}


void
ngx_batchrsa_fiber_call_out(ngx_batchrsa_fiber_t *fiber,
                            ngx_batchrsa_fiber_pt handler, void *data)
{
    fiber->errand = handler;
    fiber->errand_data = data;

    ngx_batchrsa_fiber_pause(fiber);
}


void
ngx_batchrsa_fiber_exit(ngx_batchrsa_fiber_t *fiber)
{
    siglongjmp(fiber->start, 1);
}


static void
ngx_batchrsa_fiber_trim(ngx_event_t *ev)
{
    size_t                unused;
    ngx_queue_t          *q, *newer;
    ngx_batchrsa_fiber_t *fiber;

    unused = NGX_BATCHRSA_STACK_SIZE
             - ngx_align(NGX_BATCHRSA_IDLE_SIZE, ngx_pagesize);

    for (q = ngx_queue_last(&ngx_batchrsa_idle);
         q != ngx_queue_sentinel(&ngx_batchrsa_idle); q = newer)
    {
        fiber = ngx_queue_data(q, ngx_batchrsa_fiber_t, queue);

        if (ngx_current_msec - fiber->released < NGX_BATCHRSA_TRIM_PERIOD) {
            ngx_add_timer(ev, NGX_BATCHRSA_TRIM_PERIOD);
            return;
        }

        newer = ngx_queue_prev(q);

        ngx_queue_remove(q);
        ngx_queue_insert_head(&ngx_batchrsa_trimmed, q);

        (void) madvise(fiber->stack, unused, MADV_DONTNEED);
    }
}
