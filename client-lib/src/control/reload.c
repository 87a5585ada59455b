#include <stdio.h>
#include <stdlib.h>

#include "blocking.h"
#include "completion.h"

struct owned_report {
    struct batchrsa_reload_report report;
    Batchrsa__Response *response; /* owns the text */
};

void batchrsa_reload_report_free(struct batchrsa_reload_report *report)
{
    if (report != NULL) {
        batchrsa__response__free_unpacked(((struct owned_report *)report)->response, NULL);
        free(report);
    }
}

/* Takes over the response. */
static enum batchrsa_error read_report(Batchrsa__Response *response, enum batchrsa_error error,
                                       struct batchrsa_reload_report **report)
{
    struct owned_report *owned = malloc(sizeof *owned);
    if (owned == NULL) {
        batchrsa__response__free_unpacked(response, NULL);
        return BATCHRSA_ERROR_SYSTEM;
    }
    *owned = (struct owned_report){{.failure = response->message}, response};
    *report = &owned->report;
    if (error != BATCHRSA_OK || response->result_case != BATCHRSA__RESPONSE__RESULT_RELOAD_REPORT) {
        return error != BATCHRSA_OK ? error : BATCHRSA_ERROR_PROTOCOL;
    }
    const Batchrsa__ReloadReport *done = response->reload_report;
    owned->report = (struct batchrsa_reload_report){
        .failure = "",
        .keys = done->keys,
        .added = done->added,
        .removed = done->removed,
        .retiring = done->retiring,
        .refused_files = done->problem_count,
        .problems = done->problems,
        .problem_count = done->n_problems,
        .notes = done->notes,
        .note_count = done->n_notes,
    };
    return done->problem_count > 0 ? BATCHRSA_ERROR_RELOAD_PARTIAL : BATCHRSA_OK;
}

enum batchrsa_error batchrsa_reload_with_report(batchrsa_client *client, unsigned flags,
                                                struct batchrsa_reload_report **report)
{
    if (report != NULL) {
        *report = NULL;
    }
    struct request_summary summary = summarize_operation("reload", nullptr);
    if (report == NULL || (flags & ~BATCHRSA_RELOAD_NO_GRACE) != 0) {
        return client_set_error(client, BATCHRSA_ERROR_ARGUMENT, summary,
                                "report is NULL, or flags %#x has an unknown bit", flags);
    }
    Batchrsa__Reload reload = BATCHRSA__RELOAD__INIT;
    reload.no_grace = (flags & BATCHRSA_RELOAD_NO_GRACE) != 0;
    Batchrsa__Request request = BATCHRSA__REQUEST__INIT;
    request.operation_case = BATCHRSA__REQUEST__OPERATION_RELOAD;
    request.reload = &reload;

    Batchrsa__Response *response = NULL;
    enum batchrsa_error error = client_exchange(client, &request, summary, &response);
    enum batchrsa_error result = response != NULL ? read_report(response, error, report) : error;
    if (result != error) {
        const struct batchrsa_reload_report *fields = *report;
        client_set_error(client, result, summary, "%s",
                         fields != nullptr && fields->problem_count > 0 ? fields->problems[0] : "");
    }
    return result;
}

static void write_lines(FILE *out, char *const *lines, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        fprintf(out, "%s\n", lines[i]);
    }
}

/* NULL if there is nothing to say. */
static char *report_text(const struct batchrsa_reload_report *report)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (out == NULL) {
        return NULL;
    }
    write_lines(out, (char *const *)&report->failure, report->failure[0] != '\0');
    write_lines(out, report->problems, report->problem_count);
    write_lines(out, report->notes, report->note_count);
    if (fclose(out) != 0 || size == 0) {
        free(text);
        return NULL;
    }
    return text;
}

enum batchrsa_error batchrsa_reload(batchrsa_client *client, unsigned flags, char **report)
{
    struct batchrsa_reload_report *fields = NULL;
    enum batchrsa_error error = batchrsa_reload_with_report(client, flags, &fields);
    if (report != NULL) {
        *report = fields != NULL ? report_text(fields) : NULL;
    }
    batchrsa_reload_report_free(fields);
    return error;
}
