/* The JSON that the commands print and `cede serve` sends. Each function returns a new reference.
 */
#ifndef CEDE_CLI_JSON_H
#define CEDE_CLI_JSON_H

#include <jansson.h>

#include "cli/listing.h"

#define CEDE_JSON_STYLE (JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15))

json_t *cede_json_terms(const struct cede_terms *terms);

/* An array, with an object for each row. */
json_t *cede_json_programs(const struct cede_listing *listing);

/* The board's policy, the programs that do not follow it, and the policies that there are. */
json_t *cede_json_policy(const struct cede_listing *listing);

/* Takes the reference. */
void cede_json_print(json_t *value);

#endif
