/* The names of a cooperating client's modes, on the command line and in the report. */
#ifndef LOADGEN_TLS_MODES_H
#define LOADGEN_TLS_MODES_H

#include "batchrsa-cooperative.h"

/* Exits on bad usage. */
uint32_t tls_modes_parse(const char *text);

/* Good until the next call. */
const char *tls_modes_name(const struct batchrsa_cooperative_terms *terms);

#endif
