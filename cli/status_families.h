/* The families of a status, for people: a table that stays short, or a few in full. */
#ifndef CLI_STATUS_FAMILIES_H
#define CLI_STATUS_FAMILIES_H

#include <jansson.h>

/* A new array of those with this name, file, folder or start of an id. */
json_t *families_named(const json_t *families, const char *name);

/* How many there are of each type, on one line. */
void families_print_types(const json_t *families);

/* All of them if they are few, or else the failing and the busiest. */
void families_print_table(const json_t *families);

/* Every figure of each if they are few, or else the table. */
void families_print_each(const json_t *families);

/* The line of batch sizes, which the daemon as a whole has too. */
void families_print_batches(const json_t *owner);

#endif
