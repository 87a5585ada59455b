#include "cli/status_json.h"

#include <stdlib.h>
#include <string.h>

#include "completion.h"
#include "control/status.h"

/* Jansson's calls accept a NULL from a failed allocation, and then fail too. */
struct json_builder {
    json_t *status;
    json_t *families;
    bool failed;
};

static void set_member(struct json_builder *builder, json_t *object, const char *name,
                       json_t *value)
{
    builder->failed |= json_object_set_new(object, name, value) != 0;
}

static void append_element(struct json_builder *builder, json_t *array, json_t *value)
{
    builder->failed |= json_array_append_new(array, value) != 0;
}

static json_t *convert_numbers(struct json_builder *builder, const uint64_t *numbers, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++) {
        append_element(builder, array, json_integer((json_int_t)numbers[i]));
    }
    return array;
}

/* Each scalar field keeps its protocol name, so a new one needs no code here. */
static void add_scalar_fields(struct json_builder *builder, json_t *object,
                              const ProtobufCMessage *message)
{
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            continue;
        }
        struct status_value value;
        status_get_value(message, field, 0, &value);
        if (value.type == STATUS_BOOLEAN) {
            set_member(builder, object, field->name, json_boolean(value.number != 0));
        } else if (value.type == STATUS_NUMBER) {
            set_member(builder, object, field->name, json_integer((json_int_t)value.number));
        } else if (value.type == STATUS_TEXT) {
            set_member(builder, object, field->name, json_string(value.text));
        }
    }
}

static json_t *compute_ratio(uint64_t part, uint64_t whole)
{
    return json_real(whole == 0 ? 0 : (double)part / (double)whole);
}

/* Adds the fields of `work`, which may be NULL, and their means. */
static void add_work(struct json_builder *builder, json_t *object, const Batchrsa__Work *work)
{
    static const Batchrsa__Work no_work = BATCHRSA__WORK__INIT;
    if (work != nullptr) {
        add_scalar_fields(builder, object, &work->base);
    } else {
        work = &no_work;
    }
    uint64_t request_count = work->signs + work->decrypts + work->premasters;
    uint64_t batch_count = 0;
    for (size_t i = 0; i < work->n_batch_sizes; i++) {
        batch_count += work->batch_sizes[i];
    }
    set_member(builder, object, "batch_sizes",
               convert_numbers(builder, work->batch_sizes, work->n_batch_sizes));
    set_member(builder, object, "requests", json_integer((json_int_t)request_count));
    set_member(builder, object, "mean_batch_size", compute_ratio(request_count, batch_count));
    set_member(builder, object, "mean_wait_us", compute_ratio(work->wait_us, request_count));
}

static void add_daemon(struct json_builder *builder, const Batchrsa__DaemonStatus *daemon)
{
    json_t *status = builder->status;
    add_scalar_fields(builder, status, &daemon->base);
    add_work(builder, status, daemon->work);
    const Batchrsa__Histogram *waits = daemon->wait_us;
    if (waits != nullptr) {
        set_member(builder, status, "wait_bounds_us",
                   convert_numbers(builder, waits->bounds, waits->n_bounds));
        set_member(builder, status, "wait_counts",
                   convert_numbers(builder, waits->counts, waits->n_counts));
    }
    set_member(builder, status, "lane_use",
               compute_ratio(daemon->lanes_used, daemon->lanes_offered));
    json_t *errors = json_object();
    for (size_t i = 0; i < daemon->n_errors; i++) {
        set_member(builder, errors, daemon->errors[i]->name,
                   json_integer((json_int_t)daemon->errors[i]->value));
    }
    set_member(builder, status, "errors", errors);
}

static bool add_page(void *context, const Batchrsa__Status *page)
{
    struct json_builder *builder = context;
    if (page->daemon != nullptr) {
        add_daemon(builder, page->daemon);
    }
    for (size_t i = 0; i < page->n_families; i++) {
        json_t *family = json_object();
        add_scalar_fields(builder, family, &page->families[i]->base);
        add_work(builder, family, page->families[i]->work);
        append_element(builder, builder->families, family);
    }
    return !builder->failed;
}

long long status_count(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

double status_figure(const json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);
    return json_is_true(value) ? 1 : json_number_value(value);
}

const char *status_text(const json_t *object, const char *name)
{
    const char *value = json_string_value(json_object_get(object, name));
    return value != NULL ? value : "";
}

bool status_is_remote(const json_t *status)
{
    return status_text(status, "client")[0] != '\0';
}

size_t status_count_having(const json_t *families, const char *field)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(families); i++) {
        count += status_count(json_array_get(families, i), field) != 0;
    }
    return count;
}

struct ranked {
    json_t *family;
    long long figure;
    long long requests;
    const char *name;
};

static int compare_ranks(const void *left, const void *right)
{
    const struct ranked *a = left;
    const struct ranked *b = right;
    if (a->figure != b->figure) {
        return a->figure > b->figure ? -1 : 1;
    }
    if (a->requests != b->requests) {
        return a->requests > b->requests ? -1 : 1;
    }
    return strcmp(a->name, b->name);
}

json_t *status_rank(const json_t *families, const char *field, size_t limit)
{
    size_t count = json_array_size(families);
    struct ranked *ranks = calloc(count + 1, sizeof *ranks);
    if (ranks == NULL) {
        return NULL;
    }
    for (size_t i = 0; i < count; i++) {
        json_t *family = json_array_get(families, i);
        ranks[i] = (struct ranked){family, status_count(family, field),
                                   status_count(family, "requests"), status_text(family, "name")};
    }
    qsort(ranks, count, sizeof *ranks, compare_ranks);
    json_t *top = json_array();
    for (size_t i = 0; i < count && i < limit; i++) {
        json_array_append(top, ranks[i].family);
    }
    free(ranks);
    return top;
}

/* The wire gives a remote caller 0 for each total, which would read as an idle daemon. */
static void remove_totals(struct json_builder *builder)
{
    static const char *const remote_fields[] = {
        "client", "version", "uptime_us",     "workers", "kernel",
        "tree",   "policy",  "memory_locked", "keys",    "retiring_keys"};
    json_t *subset = json_object();
    for (size_t i = 0; i < sizeof remote_fields / sizeof remote_fields[0]; i++) {
        set_member(builder, subset, remote_fields[i],
                   json_incref(json_object_get(builder->status, remote_fields[i])));
    }
    json_decref(builder->status);
    builder->status = subset;
}

enum batchrsa_error status_fetch(batchrsa_client *client, json_t **status)
{
    struct json_builder builder = {.status = json_object(), .families = json_array()};
    enum batchrsa_error error = status_read_pages(client, add_page, &builder);
    if (status_is_remote(builder.status)) {
        remove_totals(&builder);
    }
    set_member(&builder, builder.status, "families", builder.families);
    if (error == BATCHRSA_OK && builder.failed) {
        error = client_set_error(client, BATCHRSA_ERROR_SYSTEM,
                                 summarize_operation("status", nullptr), "cannot build the JSON");
    }
    *status = error == BATCHRSA_OK ? json_incref(builder.status) : nullptr;
    json_decref(builder.status);
    return error;
}
