/* Reads the config file, which is INI. */
#ifndef CONFIG_FILE_H
#define CONFIG_FILE_H

#include "config/config.h"

/* On failure the error names the file and the line. One thread at a time. */
[[nodiscard]] bool config_read_file(struct config *config, const char *path,
                                    char error[CONFIG_ERROR_SIZE]);

#endif
