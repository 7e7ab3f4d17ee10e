#include "board/orders.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"

#define POLICY_FILE "policy"
#define JOB_ENDING ".orders"
#define JOB_DIGITS 25 /* before the ending: the job, a dash and the user */

struct file {
    uint64_t format;
    union {
        struct cede_job_orders job;
        struct cede_board_orders board;
    };
    uint64_t checksum;
};

static struct cede_file_name name_of(uint64_t job, uid_t owner)
{
    struct cede_file_name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 "-%08x" JOB_ENDING, job, (unsigned)owner);
    return name;
}

static bool read_file(int dir_fd, const char *name, struct file *file_out, uid_t *owner_out)
{
    int fd = openat(dir_fd, name, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
    struct stat status = {0};
    bool whole = fd >= 0 && cede_fd_stat(fd, &status) == 0 &&
                 pread(fd, file_out, sizeof *file_out, 0) == sizeof *file_out &&
                 cede_board_check(file_out, sizeof *file_out) == CEDE_SLOT_OK;
    *owner_out = status.st_uid;
    cede_fd_close(&fd);
    return whole;
}

static void ring(const char *stem, void *dir_fd)
{
    int fd = cede_board_open_bell(*(int *)dir_fd, stem);
    cede_board_ring(fd, CEDE_RING_ORDERS);
    cede_fd_close(&fd);
}

static bool give(int dir_fd, const char *name, uid_t owner, struct file *file)
{
    struct cede_file_name draft;
    snprintf(draft.text, sizeof draft.text, ".%016" PRIx64 ".new", cede_board_process_token());
    cede_board_seal(file, sizeof *file);
    int fd = openat(dir_fd, draft.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;
    errno = ENOSPC; /* what a short write means */
    bool given = write(fd, file, sizeof *file) == sizeof *file && fchmod(fd, 0644) == 0 &&
                 (owner == geteuid() || fchown(fd, owner, (gid_t)-1) == 0) &&
                 renameat(dir_fd, draft.text, dir_fd, name) == 0;
    int saved = errno;
    close(fd);
    if (given)
        cede_board_list(dir_fd, ring, &dir_fd);
    else
        unlinkat(dir_fd, draft.text, 0);
    errno = saved;
    return given;
}

static bool may_speak_for(uid_t owner)
{
    errno = EPERM;
    return geteuid() == owner || geteuid() == 0;
}

bool cede_orders_give_job(int dir_fd, uid_t owner, struct cede_job_orders *orders)
{
    orders->stamp_ns = cede_now_ns();
    return may_speak_for(owner) &&
           give(dir_fd, name_of(orders->job, owner).text, owner, &(struct file){.job = *orders});
}

static uid_t owner_of(int fd)
{
    struct stat status;
    cede_fd_stat(fd, &status);
    return status.st_uid;
}

bool cede_orders_give_board(int dir_fd, const struct cede_board_orders *orders)
{
    uid_t owner = owner_of(dir_fd);
    struct file file = {0};
    file.board = *orders;
    return may_speak_for(owner) && give(dir_fd, POLICY_FILE, owner, &file);
}

bool cede_orders_read_job(int dir_fd, uint64_t job, uid_t owner, struct cede_job_orders *orders_out)
{
    struct file file;
    uid_t giver;
    if (!read_file(dir_fd, name_of(job, owner).text, &file, &giver) || giver != owner ||
        file.job.job != job || cede_terms_check(&file.job.terms))
        return false;
    *orders_out = file.job;
    return true;
}

struct cede_board_orders cede_orders_read_board(int dir_fd)
{
    struct file file;
    uid_t giver;
    if (read_file(dir_fd, POLICY_FILE, &file, &giver) && (!giver || giver == owner_of(dir_fd)) &&
        memchr(file.board.policy, 0, sizeof file.board.policy) &&
        cede_policy_name_is_valid(file.board.policy) && file.board.at_once >= 1 &&
        file.board.at_once <= CEDE_AT_ONCE_MAX)
        return file.board;
    struct cede_board_orders orders = {.at_once = 1};
    snprintf(orders.policy, sizeof orders.policy, "%s", cede_policy_at(0)->name);
    return orders;
}

struct sweep {
    int dir_fd;
    uint64_t own_job;
    uint64_t job; /* the one being looked for */
    bool found;
};

static void look_for_job(const char *stem, void *data)
{
    struct sweep *sweep = data;
    struct cede_slot slot;
    int fd = sweep->found ? -1 : cede_board_open_slot(sweep->dir_fd, stem);
    sweep->found |=
        fd >= 0 && cede_slot_read(fd, &slot) == CEDE_SLOT_OK && slot.program.job == sweep->job;
    cede_fd_close(&fd);
}

/* PID 1 is taken for a container's, which says nothing about a process in another. */
static bool lives(pid_t pid)
{
    return pid > 1 && (kill(pid, 0) == 0 || errno == EPERM);
}

static void sweep_file(const char *name, void *data)
{
    struct sweep *sweep = data;
    struct file file;
    uid_t giver;
    if (strlen(name) <= JOB_DIGITS || strcmp(name + JOB_DIGITS, JOB_ENDING) != 0 ||
        !read_file(sweep->dir_fd, name, &file, &giver))
        return;
    sweep->job = file.job.job;
    sweep->found =
        file.job.job == sweep->own_job || (file.job.job_pid != getpid() && lives(file.job.job_pid));
    cede_board_list(sweep->dir_fd, look_for_job, sweep);
    if (!sweep->found)
        unlinkat(sweep->dir_fd, name, 0);
}

void cede_orders_sweep(int dir_fd, uint64_t own_job)
{
    cede_board_list_files(dir_fd, sweep_file,
                          &(struct sweep){.dir_fd = dir_fd, .own_job = own_job});
}
