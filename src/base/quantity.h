/* Numbers as people type them. Each function returns false, and leaves its result alone, unless all
 * of the text is one such value. Units may be in any case, and may follow a space. */
#ifndef CEDE_BASE_QUANTITY_H
#define CEDE_BASE_QUANTITY_H

#include <stdbool.h>
#include <stdint.h>

bool cede_parse_integer(const char *text, int lowest, int highest, int *value_out);

/* 8G, 8GB, 8Gi and 8GiB are all 8 * 2^30 bytes. A bare number counts bytes. */
bool cede_parse_size(const char *text, uint64_t *size_bytes_out);

/* The unit is required. */
bool cede_parse_duration(const char *text, uint64_t *span_ns_out);

/* A bare number is a percentage too, unless it is at most 1 and so could be meant as a fraction. */
bool cede_parse_percentage(const char *text, uint64_t *ppm_out);

#endif
