/* The daemon's status as one JSON object. docs/configuration.md describes its fields. */
#ifndef CLI_STATUS_JSON_H
#define CLI_STATUS_JSON_H

#include <jansson.h>

#include "batchrsa.h"

/* Blocks, and gathers every page. On success the caller owns *status. Prints nothing. */
[[nodiscard]] enum batchrsa_error status_fetch(batchrsa_client *client, json_t **status);

/* A field of the status or of one of its families: 0 or "" if it has none. */
long long status_count(const json_t *object, const char *name);
double status_figure(const json_t *object, const char *name); /* true is 1 */
const char *status_text(const json_t *object, const char *name);

/* Whether a key server gave it to a remote caller. Then it has no totals. */
bool status_is_remote(const json_t *status);

/* The families in which this field is not 0. */
size_t status_count_having(const json_t *families, const char *field);

/*
 * A new array of the families, the highest in `field` first and at most `limit` of them. Equals go
 * by their requests, and then by their names. NULL if memory is short.
 */
[[nodiscard]] json_t *status_rank(const json_t *families, const char *field, size_t limit);

#endif
