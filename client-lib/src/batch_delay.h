/* Batch delays as users write them in config files, flags and the environment. */
#ifndef CLIENT_LIB_BATCH_DELAY_H
#define CLIENT_LIB_BATCH_DELAY_H

#include "batchrsa.h"

#define BATCH_DELAY_VARIABLE "BATCHRSA_BATCH_DELAY"
/* What batch_delay_parse() accepts, for error messages. */
#define BATCH_DELAY_SYNTAX "a time from 0 to 1h, such as 500us or 5ms"

/* On success, *delay has the mode BATCHRSA_BATCH_DELAY_EXACT. On failure it is unchanged. */
[[nodiscard]] bool batch_delay_parse(const char *text, struct batchrsa_batch_delay *delay);

/* Parses BATCH_DELAY_VARIABLE. If it is unset or empty, the mode is BATCHRSA_BATCH_DELAY_UNSET. */
[[nodiscard]] bool batch_delay_read_environment(struct batchrsa_batch_delay *delay);

#endif
