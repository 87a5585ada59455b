#include "rsa/cooperative/cooperative.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/log.h"
#include "common/units.h"
#include "rsa/cooperative/aided.h"
#include "rsa/cooperative/hints.h"
#include "rsa/cooperative/split.h"
#include "rsa/rsa.h"

enum {
    /* A false hint costs a pass. So a lying client can waste one in this time, and no more. */
    HINT_SUSPENSION_SECONDS = 10,
    AIDED_QUEUE = 1,
    HINTED = 1, /* a request's variant */
};

struct cooperating {
    const struct family *family;
    struct prepared *ordinary;
    struct prepared *aided; /* NULL unless its one key has a split */
    struct plan hinted;     /* empty if no member can use a hint */
    _Atomic uint64_t hinted_passes;
    _Atomic uint64_t false_hint_passes;
    _Atomic uint64_t hints_suspended_until;
};

struct key *cooperative_load(const EVP_PKEY *source, const char *path,
                             const struct key_settings *settings, char error[KEY_ERROR_BYTES])
{
    struct key *key = rsa_load(source, path, settings, error);
    char split_path[PATH_MAX];
    if (key == NULL || !split_find(path, split_path)) {
        return key;
    }
    struct split split;
    const char *fault = split_read(&split, split_path);
    if (fault == NULL) {
        fault = split_attach(&split, key);
    }
    split_clear(&split);
    if (fault != NULL) {
        snprintf(error, KEY_ERROR_BYTES, "%.150s: %s", basename(split_path), fault);
        key_release(key);
        return NULL;
    }
    return key;
}

bool cooperative_reads_beside(const char *path, const struct key_settings *settings)
{
    char split_path[PATH_MAX];
    return settings->cooperative && split_find(path, split_path);
}

const char *cooperative_explain_skip(const char *path, const char *cause,
                                     const struct key_settings *settings)
{
    const char *ending = strrchr(path, '.');
    if (ending == NULL || strcmp(ending, SPLIT_ENDING) != 0) {
        return cause;
    }
    return settings->cooperative ? NULL : "a split needs the setting cooperative";
}

static bool has_usable_split(const struct family *family)
{
    for (size_t i = 0; family->size > 1 && i < family->size; i++) {
        if (split_factors(family->members[i]) != NULL) {
            log_line(LOG_LEVEL_ERROR, "%s: its split is not used: another key has its modulus",
                     family->members[i]->path);
        }
    }
    return family->size == 1 && split_factors(family->members[0]) != NULL;
}

void *cooperative_prepare(void *engine, const struct family *family, const void *before,
                          const char **error)
{
    struct cooperating *own = calloc(1, sizeof *own);
    if (own == NULL) {
        return NULL;
    }
    const struct cooperating *earlier = before;
    if (earlier != NULL) {
        own->hinted_passes = earlier->hinted_passes;
        own->false_hint_passes = earlier->false_hint_passes;
        own->hints_suspended_until = earlier->hints_suspended_until;
    }
    own->family = family;
    own->ordinary = rsa_prepare(engine, family, NULL, error);
    bool complete = own->ordinary != NULL && hints_plan(&own->hinted, engine, family);
    if (complete && has_usable_split(family)) {
        own->aided = aided_prepare(engine, family);
        complete = own->aided != NULL;
    }
    if (!complete) {
        cooperative_release(own);
        return NULL;
    }
    return own;
}

void cooperative_release(void *prepared)
{
    struct cooperating *own = prepared;
    prepared_free(own->ordinary);
    prepared_free(own->aided);
    plan_clear(&own->hinted);
    free(own);
}

bool cooperative_cost(const void *prepared, unsigned queue, struct workload *workload)
{
    const struct cooperating *own = prepared;
    if (queue == AIDED_QUEUE && own->aided != NULL) {
        *workload = aided_workload(own->aided);
        return true;
    }
    return rsa_cost(own->ordinary, queue, workload);
}

void cooperative_describe_family(const void *prepared, Batchrsa__FamilyStatus *wire)
{
    const struct cooperating *own = prepared;
    rsa_describe_family(own->ordinary, wire);
    wire->hinted_passes = own->hinted_passes;
    wire->false_hint_passes = own->false_hint_passes;
}

/* ---- Requests ---- */

size_t cooperative_request_size(const struct key *key, const Batchrsa__Request *message)
{
    size_t size = rsa_request_size(key, message);
    if (message->operation_case == BATCHRSA__REQUEST__OPERATION_PREMASTER) {
        size += message->premaster->sibling_power.len + message->premaster->aided_powers.len;
    }
    return size;
}

static bool take_help(struct crypto_request *request, const Batchrsa__Premaster *premaster,
                      struct request_error *error)
{
    const struct cooperating *own = request->prepared;
    bool hinted = premaster->sibling_exponent != 0;
    bool aided = premaster->aided_powers.len > 0;
    if (hinted && aided) {
        return request_error_set(error, ERROR_CODE(INVALID_ARGUMENT),
                                 "aided_powers and sibling_exponent exclude each other");
    }
    if (!hinted && premaster->sibling_power.len > 0) {
        return request_error_set(error, ERROR_CODE(INVALID_ARGUMENT),
                                 "sibling_power needs its sibling_exponent");
    }
    if (!hinted && !aided) {
        return true;
    }
    if (aided && own->aided == NULL) {
        return request_error_set(error, ERROR_CODE(UNSUPPORTED),
                                 "aided_powers needs a key with a split");
    }
    size_t bytes = rsa_key_of(request->key)->bytes;
    ProtobufCBinaryData numbers = aided ? premaster->aided_powers : premaster->sibling_power;
    size_t expected_size = (aided ? AIDED_POWERS : 1) * bytes;
    if (numbers.len != expected_size) {
        return request_error_set(error, ERROR_CODE(WRONG_LENGTH), "%s has %zu bytes, expected %zu",
                                 aided ? "aided_powers" : "sibling_power", numbers.len,
                                 expected_size);
    }
    memcpy(rsa_request_input(request) + bytes, numbers.data, numbers.len);
    if (aided) {
        request->queue = AIDED_QUEUE;
    } else if (premaster->sibling_exponent ==
               hints_sibling_exponent(own->family, request->member)) {
        request->variant = HINTED;
    }
    return true;
}

bool cooperative_check(struct crypto_request *request, const Batchrsa__Request *message,
                       const struct key_settings *settings, struct request_error *error)
{
    /* A retiring family keeps this row after the setting is turned off. */
    if (!settings->cooperative) {
        return rsa_check(request, message, settings, error);
    }
    return rsa_accept(request, message, settings, error) &&
           (message->operation_case != BATCHRSA__REQUEST__OPERATION_PREMASTER ||
            take_help(request, message->premaster, error));
}

/* All lanes follow one plan, so a pass uses hints only if none that it wants is missing. */
static bool has_its_hints(const struct crypto_pass *set, const struct family *family)
{
    uint32_t wanted = hints_wanted(family, set->members);
    bool any = false;
    for (size_t i = 0; wanted != 0 && i < set->count; i++) {
        if (wanted >> set->requests[i]->member & 1) {
            if (set->requests[i]->variant != HINTED) {
                return false;
            }
            any = true;
        }
    }
    return any;
}

/* False: the pass is still to be run. */
static bool run_hinted(struct batch_worker *worker, const struct crypto_pass *set,
                       struct batch_request *batch_requests)
{
    struct cooperating *own = set->requests[0]->prepared;
    if (!has_its_hints(set, own->family) || clock_now() < own->hints_suspended_until) {
        return false;
    }
    if (hints_run(worker, &own->hinted, batch_requests, set->count)) {
        own->hinted_passes++;
        return true;
    }
    own->false_hint_passes++;
    own->hints_suspended_until = clock_now() + HINT_SUSPENSION_SECONDS * SECOND;
    log_line(LOG_LEVEL_WARNING, "%s: a client sent a false sibling power; ignoring all for %d s",
             set->requests[0]->key->path, HINT_SUSPENSION_SECONDS);
    return false;
}

size_t cooperative_run(void *tools, const struct crypto_pass *set)
{
    struct batch_worker *worker = ((struct rsa_tools *)tools)->batch;
    bool aided = set->requests[0]->queue == AIDED_QUEUE;
    struct batch_request batch_requests[BATCH_MAX_REQUESTS];
    rsa_pad(tools, set, batch_requests);
    for (size_t i = 0; i < set->count; i++) {
        const struct cooperating *own = set->requests[i]->prepared;
        batch_requests[i].prepared = aided ? own->aided : own->ordinary;
    }
    size_t faults = 0;
    if (aided) {
        faults = aided_run(worker, batch_requests, set->count);
        for (size_t i = 0; i < set->count; i++) {
            aided_disguise_failure(rsa_key_of(set->requests[i]->key),
                                   rsa_request_input(set->requests[i]), batch_requests[i].output);
        }
    } else if (!run_hinted(worker, set, batch_requests)) {
        faults = batch_run(worker, batch_requests, set->count, set->members);
    }
    rsa_unpad(set, batch_requests);
    return faults;
}
