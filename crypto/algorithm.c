#include "algorithm.h"

#include <string.h>

#include <openssl/evp.h>

#include "ec/ec.h"
#include "keys/baseline.h"
#include "rsa/cooperative/cooperative.h"
#include "rsa/rsa.h"

static const char *const rsa_names[] = {"RSA", "RSA-PSS", "rsaEncryption", "rsassaPss", NULL};
static const char *const ec_names[] = {"EC",        "id-ecPublicKey", "prime256v1",
                                       "secp384r1", "ED25519",        NULL};

static const struct algorithm algorithms[] = {
    {
        .type_names = rsa_names,
        .cooperative = true,
        .slot = SLOT_RSA,
        .load = cooperative_load,
        .arrange = rsa_arrange,
        .prepare = cooperative_prepare,
        .release = cooperative_release,
        .cost = cooperative_cost,
        .describe_key = rsa_describe_key,
        .describe_family = cooperative_describe_family,
        .request_size = cooperative_request_size,
        .check = cooperative_check,
        .run = cooperative_run,
    },
    {
        .type_names = rsa_names,
        .slot = SLOT_RSA,
        .engine_new = rsa_engine_new,
        .engine_free = rsa_engine_free,
        .tools_new = rsa_tools_new,
        .tools_free = rsa_tools_free,
        .load = rsa_load,
        .arrange = rsa_arrange,
        .prepare = rsa_prepare,
        .release = rsa_release,
        .cost = rsa_cost,
        .describe_key = rsa_describe_key,
        .describe_family = rsa_describe_family,
        .request_size = rsa_request_size,
        .check = rsa_check,
        .run = rsa_run,
    },
    {
        .type_names = ec_names,
        .slot = SLOT_EC,
        .tools_new = ec_tools_new,
        .tools_free = ec_tools_free,
        .load = ec_load,
        .arrange = ec_arrange,
        .prepare = ec_prepare,
        .release = ec_release,
        .cost = ec_cost,
        .describe_key = ec_describe_key,
        .describe_family = ec_describe_family,
        .request_size = ec_request_size,
        .check = ec_check,
        .run = ec_run,
    },
};

static const struct algorithm *const end = algorithms + sizeof algorithms / sizeof algorithms[0];

enum {
    ROW_SHIFT = 24, /* a row's own lane classes lie below this bit */
};

static const struct algorithm *find(const char *type_name, bool cooperative)
{
    for (const struct algorithm *row = algorithms; row < end; row++) {
        for (const char *const *name = row->type_names; *name != NULL; name++) {
            if (strcmp(*name, type_name) == 0 && (cooperative || !row->cooperative)) {
                return row;
            }
        }
    }
    return NULL;
}

static bool has_type(const char *type_name)
{
    return find(type_name, false) != NULL;
}

const struct key_types algorithm_types = {"an RSA, P-256, P-384 or Ed25519", has_type};

static bool is_rsa(const char *type_name)
{
    return has_type(type_name) && find(type_name, false)->slot == SLOT_RSA;
}

const struct key_types rsa_types = {"an RSA", is_rsa};

struct key *algorithm_load(const EVP_PKEY *source, const char *path,
                           const struct key_settings *settings, char error[KEY_ERROR_BYTES])
{
    const struct algorithm *row = find(EVP_PKEY_get0_type_name(source), settings->cooperative);
    struct key *key = row->load(source, path, settings, error);
    if (key != NULL) {
        key->algorithm = row;
        key->baseline_cost = settings->measure_baseline ? baseline_get_cost(source) : 0;
    }
    return key;
}

bool algorithm_reads_beside(const char *path, const struct key_settings *settings)
{
    return cooperative_reads_beside(path, settings);
}

const char *algorithm_explain_skip(const char *path, const char *cause,
                                   const struct key_settings *settings)
{
    return cooperative_explain_skip(path, cause, settings);
}

bool algorithm_cost(const struct algorithm *algorithm, const void *prepared, unsigned queue,
                    struct workload *workload)
{
    if (!algorithm->cost(prepared, queue, workload)) {
        return false;
    }
    workload->shape.lane_class |= (unsigned)(algorithm - algorithms) << ROW_SHIFT;
    return true;
}

const char *engines_init(struct engines *engines, const struct key_settings *settings)
{
    for (const struct algorithm *row = algorithms; row < end; row++) {
        const char *error = NULL;
        if (row->engine_new != NULL) {
            engines->of[row->slot] = row->engine_new(settings, &error);
            if (engines->of[row->slot] == NULL) {
                return error != NULL ? error : "out of memory";
            }
        }
    }
    return NULL;
}

void engines_clear(struct engines *engines)
{
    for (const struct algorithm *row = algorithms; row < end; row++) {
        if (row->engine_free != NULL && engines->of[row->slot] != NULL) {
            row->engine_free(engines->of[row->slot]);
        }
    }
}

bool toolbox_init(struct toolbox *toolbox)
{
    bool complete = true;
    for (const struct algorithm *row = algorithms; row < end; row++) {
        if (row->tools_new != NULL) {
            toolbox->of[row->slot] = row->tools_new();
            complete &= toolbox->of[row->slot] != NULL;
        }
    }
    return complete;
}

void toolbox_clear(struct toolbox *toolbox)
{
    for (const struct algorithm *row = algorithms; row < end; row++) {
        if (row->tools_free != NULL && toolbox->of[row->slot] != NULL) {
            row->tools_free(toolbox->of[row->slot]);
        }
    }
}
