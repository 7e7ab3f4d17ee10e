#include "cli/capture/report.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/words.h"

#define LINES_MAX 20 /* of each kind */
#define PROGRESS_MIN_BYTES (UINT64_C(64) << 20)
#define PROGRESS_EVERY_NS (100 * CEDE_MS)
#define CLEAR_LINE "\r\033[K"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t captured, refused, stored_bytes;
static uint64_t drawn_ns; /* 0 unless the last line shows progress */
static bool failed;

void cede_report_progress(const char *label, uint64_t done_bytes, uint64_t total_bytes)
{
    if (total_bytes < PROGRESS_MIN_BYTES)
        return;
    pthread_mutex_lock(&lock);
    if ((!drawn_ns || cede_now_ns() > drawn_ns + PROGRESS_EVERY_NS) && isatty(STDERR_FILENO)) {
        fprintf(stderr, CLEAR_LINE "cede: capturing %.36s: %" PRIu64 "%% of %s", label,
                100 * done_bytes / total_bytes, cede_word_size(total_bytes / 2).text);
        drawn_ns = cede_now_ns();
    }
    pthread_mutex_unlock(&lock);
}

static void begin_line(void)
{
    pthread_mutex_lock(&lock);
    if (drawn_ns)
        fputs(CLEAR_LINE, stderr);
    drawn_ns = 0;
}

void cede_report_captured(const char *label, const char *dir, const char *name,
                          uint64_t memory_bytes, uint64_t file_bytes)
{
    begin_line();
    stored_bytes += file_bytes;
    if (++captured <= LINES_MAX)
        cede_log("captured %s, as %s/%s (%s of memory in %s)", label, dir, name,
                 cede_word_size(memory_bytes).text, cede_word_size(file_bytes).text);
    else if (captured == LINES_MAX + 1)
        cede_log("capturing more launches, unlisted; --kernel and --launch choose fewer");
    pthread_mutex_unlock(&lock);
}

/* Past the first few, only a change of reason gets a line. */
void cede_report_refused(const char *label, const char *why)
{
    static char last_why[256];
    begin_line();
    if (++refused <= LINES_MAX || strncmp(why, last_why, sizeof last_why - 1) != 0)
        cede_log("cannot capture %s: %s", label, why);
    snprintf(last_why, sizeof last_why, "%s", why);
    pthread_mutex_unlock(&lock);
}

void cede_report_failed(const char *label, const char *dir, int error)
{
    begin_line();
    if (!failed)
        cede_log("cannot write %s, to %s: %s; the program runs on, and no more is captured", label,
                 dir, strerror(error));
    failed = true;
    refused++;
    pthread_mutex_unlock(&lock);
}

bool cede_report_has_failed(void)
{
    pthread_mutex_lock(&lock);
    bool result = failed;
    pthread_mutex_unlock(&lock);
    return result;
}

bool cede_report_summary(const char *dir)
{
    char others[64] = "";
    if (refused)
        snprintf(others, sizeof others, "; %" PRIu64 " could not be captured", refused);
    if (captured + refused > 1)
        cede_log("captured %" PRIu64 " launch%s in %s (%s)%s", captured, captured == 1 ? "" : "es",
                 dir, cede_word_size(stored_bytes).text, others);
    return captured || refused;
}
