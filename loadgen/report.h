/* A run's figures, as JSON and for people. The text is made from the JSON, so the two agree. */
#ifndef LOADGEN_REPORT_H
#define LOADGEN_REPORT_H

#include "loadgen/run.h"

[[nodiscard]] json_t *report_new(const struct run *run, const struct options *options);

void report_print(json_t *report);

/* One line of a sweep's table. */
void report_print_step(json_t *report, bool with_heading);

#endif
