/* Dispatches each private operation to the hook, an async operation or a blocking call. */
#include "provider/async_operation.h"
#include "provider/embed.h"
#include "provider/provider.h"

static batchrsa_hook *embedder_hook;
static void *embedder_data;

void batchrsa_provider_set_hook(batchrsa_hook *hook, void *data)
{
    embedder_hook = hook;
    embedder_data = data;
}

/* Returns 0, as provider_fail() does. */
static int report_failure(const struct provider *provider, const struct batchrsa_hook_call *call,
                          enum batchrsa_error error, const char *cause)
{
    char message[ERROR_MESSAGE_SIZE];
    return provider_fail(provider, (int)error, "%s",
                         error_format_context(message, error, summarize_request(call->request),
                                              call->socket_path, cause));
}

[[nodiscard]] static int call_daemon(const struct provider *provider,
                                     const struct batchrsa_hook_call *call, size_t *output_size)
{
    struct endpoint *endpoint = NULL;
    enum batchrsa_error error = endpoint_find(call->socket_path, &endpoint);
    if (error != BATCHRSA_OK) {
        return report_failure(provider, call, error, "");
    }
    struct request_result result = {.output = call->output,
                                    .output_capacity = call->output_capacity};
    ASYNC_JOB *job = ASYNC_get_current_job();
    ASYNC_WAIT_CTX *wait_context = job != NULL ? ASYNC_get_wait_ctx(job) : NULL;
    if (wait_context != NULL) {
        async_operation_run(endpoint, wait_context, call->request, &result);
    } else {
        endpoint_call(endpoint, call->request, call->hold_back, &result);
    }
    if (result.error != BATCHRSA_OK) {
        return report_failure(provider, call, result.error, result.cause);
    }
    *output_size = result.output_size;
    return 1;
}

int provider_perform(const struct provider_key *key, struct batchrsa_request *request,
                     unsigned char *output, size_t *output_size, size_t capacity)
{
    const struct provider *provider = key->provider;
    struct batchrsa_hook_call call = {
        .socket_path = key->socket,
        .timeout_ms = provider->timeout_ms,
        .hold_back = true,
        .request = request,
        .output = output,
        .output_capacity = capacity,
    };
    request->key = key->id;
    request->batch_delay = provider->batch_delay;

    enum batchrsa_hook_result result =
        embedder_hook != NULL ? embedder_hook(&call, embedder_data) : BATCHRSA_HOOK_DECLINED;
    if (result == BATCHRSA_HOOK_DECLINED) {
        request->timeout_ms = call.timeout_ms;
        return call_daemon(provider, &call, output_size);
    }
    if (result == BATCHRSA_HOOK_DONE) {
        *output_size = call.output_size;
        return 1;
    }
    return call.error != BATCHRSA_OK ? report_failure(provider, &call, call.error, call.detail) : 0;
}
