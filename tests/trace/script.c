#include "script.h"

#include <cede/record.h>
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void expect(long long value, long long wanted, const char *what, int line)
{
    if (value != wanted)
        errx(3, "line %d: %s is %lld, not %lld", line, what, value, wanted);
}

struct job {
    void (*take)(long count);
    long count;
};

static void *work(void *data)
{
    struct job *job = data;
    job->take(job->count);
    return NULL;
}

void on_four_threads(void (*take)(long count), long count)
{
    pthread_t threads[4];
    struct job job = {take, count};
    for (size_t i = 0; i < 4; i++)
        MUST(pthread_create(&threads[i], NULL, work, &job));
    for (size_t i = 0; i < 4; i++)
        MUST(pthread_join(threads[i], NULL));
}

static void pause_for_line(long count)
{
    (void)count;
    puts("paused");
    for (int c = 0; c != '\n' && c != EOF;)
        c = getchar();
}

static void die(long number)
{
    signal((int)number, SIG_DFL);
    raise((int)number);
}

static void quit(long status)
{
    _exit((int)status);
}

/* The child goes on first, and then the parent. */
static void split(long count)
{
    (void)count;
    int status = 0;
    if (fork())
        wait(&status);
    MUST(status);
}

/* A child that does nothing but exit. */
static void spawn(long count)
{
    (void)count;
    int status = 0;
    if (!fork())
        exit(0);
    wait(&status);
    MUST(status);
}

static void print_resident_kib(long count)
{
    (void)count;
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status))
        if (!strncmp(line, "VmRSS:", 6))
            printf("%ld\n", strtol(line + 6, NULL, 10));
    if (status)
        fclose(status);
}

static const struct cede_subscriber historian = {.wants = CEDE_WITH_HISTORY | CEDE_WITH_ARGS};

static void subscribe(long count)
{
    (void)count;
    printf("%d\n", cede_record_subscribe(&historian));
}

static void unsubscribe(long count)
{
    (void)count;
    printf("%d\n", cede_record_unsubscribe(&historian));
}

static void recall(long id)
{
    const struct cede_record *record;
    if (id < 0 ? cede_record_last(NULL, &record) : cede_record_find(NULL, (uint64_t)id, &record)) {
        puts(cede_last_error());
        return;
    }
    printf("%lu %s %u\n", record->id, record->name, record->arg_count);
    cede_record_release(record);
}

static void mute(long on)
{
    (on ? cede_record_mute : cede_record_unmute)();
}

static const struct step common[] = {
    {"pause", pause_for_line},
    {"die", die},
    {"quit", quit},
    {"fork", split},
    {"spawn", spawn},
    {"resident", print_resident_kib},
    {"subscribe", subscribe},
    {"unsubscribe", unsubscribe},
    {"recall", recall},
    {"mute", mute},
    {NULL, NULL},
};

static const struct step *find(const struct step *step, const char *word)
{
    while (step->word && strcmp(step->word, word) != 0)
        step++;
    return step->word ? step : NULL;
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 1; i < argc; i++) {
        char *count = argv[i], *word = strsep(&count, "=");
        const struct step *step = find(steps, word) ? find(steps, word) : find(common, word);
        if (!step)
            errx(2, "no such step: %s", word);
        step->take(count ? strtol(count, NULL, 10) : 1);
    }
    return 0;
}
