#include "puppet.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"

enum {
    MAX_THINGS = 1024,
    THREADS = 4,
};

static struct thing things[MAX_THINGS];
static atomic_uint thing_count;
static char **arguments;

void must(long long error, const char *what, const char *file, int line)
{
    if (error)
        errx(1, "%s:%d: %s gave %lld", file, line, what, error);
}

const char *next_word(void)
{
    const char *word = strtok(NULL, " \n");
    MUST(!word);
    return word;
}

uint64_t next_number(void)
{
    return strtoull(next_word(), NULL, 10);
}

struct thing *next_thing(void)
{
    uint64_t index = next_number();
    MUST(index >= thing_count);
    return &things[index];
}

struct thing *new_thing(void)
{
    unsigned index = thing_count++;
    MUST(index >= MAX_THINGS);
    return &things[index];
}

/* KIND MIB */
static struct thing next_request(void)
{
    const char *name = next_word();
    const struct kind *kind = kinds;
    while (kind->name && strcmp(kind->name, name) != 0)
        kind++;
    MUST(!kind->name);
    return (struct thing){kind, .size_bytes = next_number() * MIB};
}

static int keep(struct thing thing)
{
    int status = thing.kind->take(&thing);
    if (!status)
        *new_thing() = thing;
    return status;
}

static void take(void)
{
    printf("%d", keep(next_request()));
}

static void drop(void)
{
    struct thing *thing = next_thing();
    thing->kind->drop(thing);
}

static void in_threads(void *(*run)(void *data), void *data)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        MUST(pthread_create(&threads[i], NULL, run, data));
    for (int i = 0; i < THREADS; i++)
        MUST(pthread_join(threads[i], NULL));
}

static void *take_all(void *request)
{
    enter_thread();
    while (!keep(*(struct thing *)request))
        ;
    return NULL;
}

/* KIND MIB: threads take all that they can. Answers how many they got. */
static void race(void)
{
    struct thing request = next_request();
    unsigned before = thing_count;
    in_threads(take_all, &request);
    printf("%u", thing_count - before);
}

struct churn {
    struct thing largest;
    uint64_t rounds;
    _Atomic uint64_t *held_bytes; /* by every program that churns, and never more than they do */
    _Atomic uint64_t seed, most_bytes, refusals;
};

static void *churn_thread(void *data)
{
    struct churn *churn = data;
    struct thing held[4] = {0};
    uint64_t seed = churn->seed++;
    enter_thread();
    for (uint64_t round = 0; round < churn->rounds + 4; round++) {
        struct thing *thing = &held[round % 4];
        if (thing->kind) {
            *churn->held_bytes -= thing->size_bytes;
            thing->kind->drop(thing);
        }
        *thing = churn->largest;
        thing->size_bytes = 1 + cede_hash(seed, round) % thing->size_bytes;
        if (round >= churn->rounds || thing->kind->take(thing)) {
            churn->refusals += round < churn->rounds;
            thing->kind = NULL;
            continue;
        }
        uint64_t held_bytes =
            atomic_fetch_add(churn->held_bytes, thing->size_bytes) + thing->size_bytes;
        uint64_t most = churn->most_bytes;
        while (held_bytes > most &&
               !atomic_compare_exchange_weak(&churn->most_bytes, &most, held_bytes))
            ;
    }
    return NULL;
}

/* KIND MIB ROUNDS SEED FILE: threads take and drop random sizes, and keep their sum in the file.
 * Answers the largest sum, and the refusals. */
static void churn(void)
{
    struct churn churn = {.largest = next_request()};
    churn.rounds = next_number();
    churn.seed = next_number() * THREADS;
    int fd = open(next_word(), O_RDWR);
    churn.held_bytes = mmap(NULL, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    MUST(churn.held_bytes == MAP_FAILED);
    in_threads(churn_thread, &churn);
    printf("%" PRIu64 " %" PRIu64, churn.most_bytes, churn.refusals);
}

/* KIND MIB ROUNDS: answers the nanoseconds that each taking and dropping took. */
static void rounds(void)
{
    struct thing thing = next_request();
    uint64_t count = next_number(), start_ns = cede_now_ns();
    if (!count)
        errx(1, "no rounds");
    for (uint64_t i = 0; i < count; i++) {
        MUST(thing.kind->take(&thing));
        thing.kind->drop(&thing);
    }
    printf("%" PRIu64, (cede_now_ns() - start_ns) / count);
}

/* The new program answers the next command. */
static void exec(void)
{
    puts("");
    fflush(stdout);
    MUST(execv(arguments[0], arguments));
}

static void fork_and_exit(void)
{
    int status;
    pid_t child = fork();
    if (!child)
        exit(0);
    MUST(waitpid(child, &status, 0) != child || status);
}

/* Answers the child's PID. It ends with the input. */
static void fork_and_stay(void)
{
    pid_t child = fork();
    if (!child)
        _exit(getchar() == EOF ? 0 : 1);
    printf("%d", child);
}

/* A forked child answers from here on, and then the program ends. */
static void become_child(void)
{
    int status;
    pid_t child = fork();
    if (!child)
        return;
    MUST(waitpid(child, &status, 0) != child || status);
    exit(0);
}

/* As a daemon does. */
static void close_all(void)
{
    for (int fd = 512; fd < 1024; fd++)
        close(fd);
}

static void print_pid(void)
{
    printf("%d", getpid());
}

static const struct command common[] = {
    {"open", open_device},
    {"take", take},
    {"drop", drop},
    {"race", race},
    {"churn", churn},
    {"rounds", rounds},
    {"exec", exec},
    {"fork_and_exit", fork_and_exit},
    {"fork_and_stay", fork_and_stay},
    {"become_child", become_child},
    {"close_all", close_all},
    {"pid", print_pid},
    {0},
};

static const struct command *find(const struct command *list, const char *name)
{
    while (list->name && strcmp(list->name, name) != 0)
        list++;
    return list->name ? list : NULL;
}

int main(int count, char **words)
{
    char line[4096];
    (void)count;
    arguments = words;
    setvbuf(stdin, NULL, _IONBF, 0);
    while (fgets(line, sizeof line, stdin)) {
        const char *name = strtok(line, " \n");
        const struct command *command = find(common, name);
        command = command ? command : find(commands, name);
        MUST(!command);
        command->run();
        puts("");
        fflush(stdout);
    }
}
