/* The daemon's status in Prometheus's text format. */
#ifndef CLI_EXPORTER_METRICS_H
#define CLI_EXPORTER_METRICS_H

#include <stdio.h>

#include "batchrsa.h"

/* Asks the daemon. If that fails, it writes only that it did, and returns the cause. */
[[nodiscard]] enum batchrsa_error metrics_write(FILE *out, batchrsa_client *client,
                                                size_t max_families);

#endif
