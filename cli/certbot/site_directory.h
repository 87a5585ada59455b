/*
 * The layout of the site directory. Each site has these files:
 *
 *   NAME.pem          the key reference and the chain, so that one rename switches both
 *   NAME.previous     its predecessor, whose key stays loaded for nginx's old workers
 *   .NAME.unfinished  exists from before the switch until nginx has been reloaded
 *   .NAME.lineage     a link to the directory that the site was deployed from
 */
#ifndef CLI_CERTBOT_SITE_DIRECTORY_H
#define CLI_CERTBOT_SITE_DIRECTORY_H

#include "cli/certbot/lineage.h"
#include "cli/certbot/string_list.h"
#include "cli/files.h"

#define SITE_FILE "%s.pem"
#define PREVIOUS_FILE "%s.previous"
#define UNFINISHED_FILE ".%s.unfinished"
#define LINEAGE_LINK ".%s.lineage"

#define FORMAT_SITE_PATH(path, file_format, name)                                                  \
    path_format(path, "%s/" file_format, get_site_directory(), name)

const char *get_site_directory(void);
bool has_site_file(const char *name);

[[nodiscard]] bool write_lineage_link(const struct lineage *lineage);

/* Appends the lineage of each site that has a site file. */
[[nodiscard]] bool list_deployed_lineages(struct string_list *paths);

#endif
