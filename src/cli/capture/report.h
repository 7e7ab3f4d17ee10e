/* What `cede capture` tells its user. Any thread may call these. */
#ifndef CEDE_CLI_CAPTURE_REPORT_H
#define CEDE_CLI_CAPTURE_REPORT_H

#include <stdbool.h>
#include <stdint.h>

/* Shown on a terminal, for large captures. */
void cede_report_progress(const char *label, uint64_t done_bytes, uint64_t total_bytes);

void cede_report_captured(const char *label, const char *dir, const char *name,
                          uint64_t memory_bytes, uint64_t file_bytes);
void cede_report_refused(const char *label, const char *why);

/* A capture could not be written, so no more are tried, lest they keep filling the disk. */
void cede_report_failed(const char *label, const char *dir, int error);
bool cede_report_has_failed(void);

/* Returns false if no launch was chosen, and so nothing is printed. */
bool cede_report_summary(const char *dir);

#endif
