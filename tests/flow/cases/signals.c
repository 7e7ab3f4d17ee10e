#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"

#define ROUNDS 200

static char name[64];

static cede_group join(uint32_t rank, uint32_t size, long **shared_out)
{
    cede_group group;
    struct cede_group_options options = {name, rank, size, .shared_bytes = 2 * sizeof(long)};
    OK(cede_group_join(&options, &group, (void **)shared_out));
    return group;
}

static void choose_name(void)
{
    snprintf(name, sizeof name, "test-%d-%lu", getpid(), (unsigned long)cede_now_ns());
}

/* Returns 0 in the peer. */
static pid_t fork_peer(void)
{
    choose_name();
    pid_t peer = fork();
    CHECK(peer >= 0);
    return peer;
}

static void expect_success(pid_t peer)
{
    int status;
    if (!peer)
        _Exit(0);
    CHECK(waitpid(peer, &status, 0) == peer && status == 0);
}

/* The two take turns to add to a shared word, by one cached plan each. */
CASE(two_processes_take_turns_by_signals)
{
    pid_t peer = fork_peer();
    uint32_t rank = !peer;
    long *shared;
    cede_group group = join(rank, 2, &shared);
    cede_flow flow = OPEN(.executor = rank ? CEDE_EXECUTOR_SERIAL : CEDE_EXECUTOR_HOST);
    cede_buffer buffer = borrow(flow, shared, 2 * sizeof *shared);
    for (uint64_t round = 0; round < ROUNDS; round++) {
        bool live;
        struct cede_run run = {.buffers = &buffer, .buffer_count = 1, .signal_base = round};
        cede_flow_run_begin(flow, &run, &live);
        if (live)
            SUBMIT(flow, .kernel = successor,
                   CEDE_ARGS(cede_write(word(buffer, rank)), cede_read(word(buffer, !rank))),
                   .await = &(struct cede_signal){group, rank, 7, .value = rank},
                   .post = &(struct cede_signal){group, !rank, 7, .value = 1});
        cede_flow_run_end(flow);
    }
    CHECK(stats_of(flow).cache_hits == ROUNDS - 1);
    OK(cede_flow_destroy(flow));
    CHECK(shared[rank] == 2 * ROUNDS - !rank);
    OK(cede_group_leave(group));
    expect_success(peer);
}

/* All begin at once, and together they take longer than each may. */
CASE(waits_on_a_peer_that_goes_on_do_not_time_out)
{
    choose_name();
    long *shared;
    cede_group group = join(0, 1, &shared);
    cede_flow flow = OPEN(.workers = 2), poster = OPEN(.executor = CEDE_EXECUTOR_SERIAL);
    for (uint64_t value = 1; value <= 100; value++)
        SUBMIT(flow, .await = &(struct cede_signal){group, .value = value, .timeout_ns = CEDE_S});
    cede_flow_flush(flow);
    for (uint64_t value = 1; value <= 100; value++) {
        cede_sleep(15 * CEDE_MS);
        SUBMIT(poster, .post = &(struct cede_signal){group, .value = value});
        OK(WAIT(poster));
    }
    CHECK(!cede_flow_destroy(flow) && !cede_flow_destroy(poster) && !cede_group_leave(group));
}

CASE(a_waiting_task_holds_no_worker)
{
    choose_name();
    long *shared;
    struct meeting meeting = {.size = 1};
    void *pointer = &meeting;
    cede_group group = join(0, 1, &shared);
    cede_flow flow = OPEN(.workers = 1), poster = OPEN(0);
    OK(cede_flow_set_priority(flow, CEDE_PRIORITY_HIGH));
    struct cede_signal signal = {group, .value = 3};
    SUBMIT(flow, .kernel = increment, .await = &signal,
           CEDE_ARGS(cede_update(cede_whole(borrow(flow, shared, sizeof *shared)))));
    SUBMIT(flow, .kernel = meet, CEDE_ARGS(cede_value(&pointer, sizeof pointer)));
    OK(cede_flow_flush(flow));
    UNTIL(meeting.present);
    CHECK(cede_flow_wait(flow, CEDE_MS) == CEDE_TIMED_OUT);
    SUBMIT(poster, .post = &signal);
    OK(cede_flow_destroy(poster));
    OK(cede_flow_destroy(flow));
    CHECK(*shared == 1);
    OK(cede_group_leave(group));
}

static void expect_wait_to_fail(cede_group group, uint64_t timeout_ns, const char *text)
{
    for (int serial = 0; serial < 2; serial++) {
        cede_flow flow = OPEN(.executor = serial ? CEDE_EXECUTOR_SERIAL : CEDE_EXECUTOR_HOST);
        SUBMIT(flow, .kernel = breaks, .name = "receive",
               .await = &(struct cede_signal){group, .value = 1, .timeout_ns = timeout_ns});
        FAILS(CEDE_DEVICE_ERROR, text, cede_flow_destroy(flow));
    }
    OK(cede_group_leave(group));
}

CASE(a_signal_that_does_not_come_times_out)
{
    choose_name();
    expect_wait_to_fail(join(0, 1, NULL), 5 * CEDE_MS, "task 1 (receive): timed out");
}

CASE(a_dead_peer_is_an_error)
{
    pid_t peer = fork_peer();
    cede_group group = join(!peer, 2, NULL);
    if (!peer) {
        cede_sleep(30 * CEDE_MS);
        raise(SIGKILL);
    }
    expect_wait_to_fail(group, CEDE_FOREVER, "task 1 (receive): rank 1 died");
    CHECK(waitpid(peer, NULL, 0) == peer);
}

CASE(a_members_child_neither_leaves_for_it_nor_outlives_it)
{
    int ends[2];
    char byte;
    CHECK(pipe(ends) == 0);
    pid_t peer = fork_peer();
    cede_group group = join(!peer, 2, NULL);
    if (!peer) {
        close(ends[1]);
        pid_t leaver = fork();
        if (!leaver)
            CHECK(cede_group_leave(group) == CEDE_INVALID_HANDLE);
        expect_success(leaver);
        _Exit(fork() ? 0 : (int)read(ends[0], &byte, 1));
    }
    expect_success(peer);
    expect_wait_to_fail(group, 30 * CEDE_S, "rank 1 died");
    close(ends[1]);
}

CASE(a_peer_that_has_left_is_an_error)
{
    pid_t peer = fork_peer();
    cede_group group = join(!peer, 2, NULL);
    if (peer)
        expect_wait_to_fail(group, CEDE_FOREVER, "rank 1 left the group");
    else
        OK(cede_group_leave(group));
    expect_success(peer);
}

static cede_status try_to_join(uint32_t rank, uint32_t size)
{
    cede_group group;
    struct cede_group_options options = {name, rank, size, 2 * sizeof(long), CEDE_MS};
    return cede_group_join(&options, &group, NULL);
}

static bool has_file(void)
{
    char path[128];
    struct stat status;
    snprintf(path, sizeof path, "/dev/shm/cede-group-%u-%s", geteuid(), name);
    return stat(path, &status) == 0 && status.st_size;
}

CASE(a_group_refuses_a_bad_member_and_outlives_a_crash)
{
    pid_t peer = fork_peer();
    if (!peer)
        join(1, 2, NULL);
    UNTIL(has_file());
    UNTIL(try_to_join(0, 3) == CEDE_INVALID_ARGUMENT);
    CHECK(strstr(cede_last_error(), "have a size of 2 and 16 shared bytes"));
    FAILS(CEDE_INVALID_ARGUMENT, "rank 1 of the group is taken", try_to_join(1, 2));
    FAILS(CEDE_INVALID_ARGUMENT, "not below", try_to_join(2, 2));
    CHECK(kill(peer, SIGKILL) == 0 && waitpid(peer, NULL, 0) == peer && has_file());
    FAILS(CEDE_TIMED_OUT, "rank 1 has not joined", try_to_join(0, 3));
    CHECK(!has_file());

    cede_group group = join(0, 1, NULL);
    cede_flow flow = OPEN(0);
    SUBMIT(flow, .post = &(struct cede_signal){group, .rank = 1});
    FAILS(CEDE_INVALID_ARGUMENT, "task 1: there is no signal 0 of rank 1", WAIT(flow));
    OK(cede_group_leave(group));
    SUBMIT(flow, .post = &(struct cede_signal){.group = group});
    FAILS(CEDE_INVALID_HANDLE, "has been left", cede_flow_destroy(flow));
    CHECK(!has_file());
}
