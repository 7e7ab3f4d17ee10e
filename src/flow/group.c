/* Groups of processes, and their signals.
 *
 * Members map one file, and each holds a lock on the byte of its rank, which dies with it. The last
 * to join unlinks the file, so the name is free again and nothing is left behind. */
#include "flow/group.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/fd.h"
#include "flow/planner.h"
#include "flow/tuning.h"

#define FIRST_HANDLE UINT64_C(0x4F20000000000000)
#define NAME_BYTES_MAX 128
#define DOOR CEDE_GROUP_SIZE_MAX /* the byte that a process locks while it joins or gives up */
#define SHARED_ALIGNMENT 4096

struct board {
    uint64_t size, shared_bytes;
    _Atomic uint32_t formed, bell, sleepers;
    atomic_bool left[CEDE_GROUP_SIZE_MAX]; /* by cede_group_leave, and not by dying */
    _Alignas(64) _Atomic uint64_t words[];
};

struct group {
    struct cede_entry entry;
    _Atomic uint32_t users; /* calls that need the mapping */
    _Atomic uint64_t looked_ns;
    _Atomic uint64_t came_ns; /* when a wait in this process last ended well */
    _Atomic int32_t dead;     /* a rank, or -1 */
    struct board *board;
    size_t mapped_bytes;
    uint32_t rank, size;
    int fd;
};

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static struct cede_table groups;

/* Leave vacates the entry and then reads `users`; this does the two the other way round. */
static struct group *enter(cede_group handle)
{
    struct group *group = handle ? cede_table_find(&groups, (uintptr_t)handle) : NULL;
    if (group) {
        group->users++;
        if (group->entry.key == (uintptr_t)handle)
            return group;
        group->users--;
    }
    cede_fail(CEDE_INVALID_HANDLE, "the group is null, has been left, or is not this process's");
    return NULL;
}

static bool set_lock(int fd, int command, short type, uint32_t byte)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return fcntl(fd, command, &lock) == 0;
}

/* Whether another holds any of these ranks. */
static bool is_held(int fd, uint32_t first, uint32_t count)
{
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = first, .l_len = count};
    return fcntl(fd, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

static void ring(struct board *board)
{
    board->bell++;
    if (board->sleepers)
        syscall(SYS_futex, &board->bell, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

static void sleep_on(struct board *board, uint32_t heard, uint64_t timeout_ns)
{
    struct timespec timeout = cede_timespec(MIN(timeout_ns, CEDE_GROUP_POLL_NS));
    board->sleepers++;
    syscall(SYS_futex, &board->bell, FUTEX_WAIT, heard, &timeout, NULL, 0);
    board->sleepers--;
}

static bool lock_door(int fd, uint64_t deadline_ns)
{
    while (!set_lock(fd, F_OFD_SETLK, F_WRLCK, DOOR)) {
        if ((errno != EAGAIN && errno != EACCES) || cede_now_ns() > deadline_ns)
            return false;
        cede_sleep(CEDE_MS);
    }
    return true;
}

static cede_status open_file(struct group *group, const char *path, uint64_t deadline_ns)
{
    for (;; cede_fd_close(&group->fd)) {
        struct stat status;
        group->fd = cede_fd_hide(open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
        if (group->fd < 0 || !lock_door(group->fd, deadline_ns) ||
            cede_fd_stat(group->fd, &status) != 0)
            return cede_fail(CEDE_OUT_OF_RESOURCES, "cannot open %s: %s", path, strerror(errno));
        if (status.st_uid != geteuid())
            return cede_fail(CEDE_INVALID_ARGUMENT, "%s is another user's", path);
        if (status.st_nlink)
            return CEDE_OK;
    }
}

/* Needs the door. A file that no member holds was left by a crash, and starts afresh. */
static cede_status take_rank(struct group *group, const struct cede_group_options *options,
                             const char *path)
{
    uint64_t terms[] = {options->size, options->shared_bytes}, found[2] = {0};
    if (!is_held(group->fd, 0, CEDE_GROUP_SIZE_MAX)) {
        int error = ftruncate(group->fd, 0) != 0
                        ? errno
                        : posix_fallocate(group->fd, 0, (off_t)group->mapped_bytes);
        if (error || pwrite(group->fd, terms, sizeof terms, 0) != sizeof terms) {
            unlink(path);
            return cede_fail(CEDE_OUT_OF_RESOURCES, "cannot make %zu bytes of shared memory: %s",
                             group->mapped_bytes, strerror(error ? error : errno));
        }
    } else if (pread(group->fd, found, sizeof found, 0) < 0 ||
               memcmp(found, terms, sizeof terms) != 0) {
        return cede_fail(CEDE_INVALID_ARGUMENT,
                         "the group's other members have a size of %" PRIu64 " and %" PRIu64
                         " shared bytes",
                         found[0], found[1]);
    }
    if (!set_lock(group->fd, F_OFD_SETLK, F_WRLCK, group->rank))
        return cede_fail(CEDE_INVALID_ARGUMENT, "rank %u of the group is taken", group->rank);
    /* A mapping of the locked descriptor would keep its lock alive in a forked child. */
    int fd = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    void *board = fd < 0
                      ? MAP_FAILED
                      : mmap(NULL, group->mapped_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    cede_fd_close(&fd);
    if (board == MAP_FAILED)
        return cede_fail(CEDE_OUT_OF_RESOURCES, "cannot map %s: %s", path, strerror(errno));
    group->board = board;
    return CEDE_OK;
}

/* The first other rank that nobody holds, or the size. */
static uint32_t find_absent(const struct group *group, bool unless_left)
{
    uint32_t rank = 0;
    while (rank < group->size && (rank == group->rank || is_held(group->fd, rank, 1) ||
                                  (unless_left && group->board->left[rank])))
        rank++;
    return rank;
}

static cede_status gather(struct group *group, const char *path, uint64_t deadline_ns)
{
    struct board *board = group->board;
    if (find_absent(group, false) == group->size) {
        unlink(path);
        board->formed = true;
        ring(board);
    }
    set_lock(group->fd, F_OFD_SETLK, F_UNLCK, DOOR);
    for (uint32_t heard = board->bell; !board->formed && cede_now_ns() < deadline_ns;
         heard = board->bell)
        sleep_on(board, heard, cede_timeout_ns(deadline_ns));
    if (board->formed)
        return CEDE_OK;

    /* Closing the file gives up the door and the rank together. */
    bool locked = lock_door(group->fd, cede_deadline_ns(CEDE_S));
    if (board->formed)
        return CEDE_OK;
    if (locked && !is_held(group->fd, 0, CEDE_GROUP_SIZE_MAX))
        unlink(path);
    return cede_fail(CEDE_TIMED_OUT, "rank %u has not joined the group", find_absent(group, false));
}

static void close_file(struct group *group)
{
    if (group->board)
        munmap(group->board, group->mapped_bytes);
    cede_fd_close(&group->fd);
}

/* The child must not hold a member's lock, or leave in its name. The shared memory stays. */
static void enter_child(void)
{
    pthread_mutex_init(&table_lock, NULL);
    CEDE_TABLE_EACH (struct group, group, &groups) {
        if (group->entry.key)
            cede_fd_close(&group->fd);
        group->entry.key = 0;
        group->users = 0;
    }
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, enter_child);
}

static cede_status publish(const struct group *joined, cede_group *group_out)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    uint64_t handle = FIRST_HANDLE + cede_flow_serial();
    pthread_mutex_lock(&table_lock);
    struct group *group = cede_table_vacancy(&groups, handle, sizeof *group);
    if (group) {
        memcpy(&group->board, &joined->board, sizeof *group - offsetof(struct group, board));
        group->dead = -1;
        cede_entry_set_key(&group->entry, handle);
        *group_out = (cede_group)(uintptr_t)handle;
    }
    pthread_mutex_unlock(&table_lock);
    return group ? CEDE_OK : cede_flow_no_memory();
}

cede_status cede_group_join(const struct cede_group_options *options, cede_group *group_out,
                            void **shared_out)
{
    if (!options || !group_out)
        return cede_fail(CEDE_INVALID_ARGUMENT, "the options or group_out is null");
    *group_out = NULL;
    if (!options->name || !*options->name || strlen(options->name) > NAME_BYTES_MAX ||
        strchr(options->name, '/'))
        return cede_fail(CEDE_INVALID_ARGUMENT, "a group's name has 1 to %d bytes, and no slash",
                         NAME_BYTES_MAX);
    if (options->size > CEDE_GROUP_SIZE_MAX || options->rank >= options->size)
        return cede_fail(CEDE_INVALID_ARGUMENT,
                         "rank %u is not below the group's size, %u, or that is over %d",
                         options->rank, options->size, CEDE_GROUP_SIZE_MAX);
    if (options->shared_bytes > PTRDIFF_MAX / 2)
        return cede_fail(CEDE_OUT_OF_RESOURCES, "no group can share %zu bytes",
                         options->shared_bytes);

    char path[NAME_BYTES_MAX + 64];
    snprintf(path, sizeof path, "/dev/shm/cede-group-%u-%s", geteuid(), options->name);
    size_t shared_at =
        roundup(sizeof(struct board) + sizeof(uint64_t) * CEDE_GROUP_SIGNALS * options->size,
                SHARED_ALIGNMENT);
    struct group group = {.mapped_bytes = shared_at + options->shared_bytes,
                          .rank = options->rank,
                          .size = options->size};
    uint64_t deadline_ns =
        cede_deadline_ns(options->timeout_ns ? options->timeout_ns : CEDE_GROUP_TIMEOUT_NS);
    cede_status status = open_file(&group, path, deadline_ns);
    if (status == CEDE_OK)
        status = take_rank(&group, options, path);
    if (status == CEDE_OK && group.board)
        status = gather(&group, path, deadline_ns);
    if (status == CEDE_OK)
        status = publish(&group, group_out);
    if (status != CEDE_OK)
        close_file(&group);
    else if (shared_out)
        *shared_out = (char *)group.board + shared_at;
    return status;
}

cede_status cede_group_leave(cede_group handle)
{
    pthread_mutex_lock(&table_lock);
    struct group *group = enter(handle);
    if (group) {
        group->entry.key = 0;
        group->board->left[group->rank] = true;
        ring(group->board);
        while (group->users > 1)
            cede_sleep(100 * CEDE_US);
        close_file(group);
        group->users--;
    }
    pthread_mutex_unlock(&table_lock);
    return group ? CEDE_OK : CEDE_INVALID_HANDLE;
}

static _Atomic uint64_t *word_of(const struct group *group, const struct cede_signal *signal)
{
    return &group->board->words[(size_t)signal->rank * CEDE_GROUP_SIGNALS + signal->index];
}

cede_status cede_signal_check(const struct cede_signal *signal, uint64_t *address_out)
{
    struct group *group = enter(signal->group);
    if (!group)
        return CEDE_INVALID_HANDLE;
    cede_status status = CEDE_OK;
    if (signal->rank < group->size && signal->index < CEDE_GROUP_SIGNALS)
        *address_out = (uintptr_t)word_of(group, signal);
    else
        status = cede_fail(CEDE_INVALID_ARGUMENT,
                           "there is no signal %u of rank %u: the group's %u members have %d each",
                           signal->index, signal->rank, group->size, CEDE_GROUP_SIGNALS);
    group->users--;
    return status;
}

cede_status cede_signal_post(const struct cede_signal *signal, uint64_t base)
{
    struct group *group = enter(signal->group);
    if (!group)
        return CEDE_INVALID_HANDLE;
    /* Publishes what the task wrote to the load in cede_signal_poll. */
    atomic_store_explicit(word_of(group, signal), base + signal->value, memory_order_release);
    ring(group->board);
    group->users--;
    return CEDE_OK;
}

/* A member that has died, or else one that has left if all others have. -1 if there is none. */
static int32_t find_lost(struct group *group, uint64_t now_ns)
{
    if (group->dead < 0 && now_ns > group->looked_ns + CEDE_GROUP_POLL_NS) {
        group->looked_ns = now_ns;
        uint32_t rank = find_absent(group, true);
        if (rank < group->size)
            group->dead = (int32_t)rank;
    }
    int32_t lost = group->dead;
    if (lost >= 0)
        return lost;
    for (uint32_t rank = 0; rank < group->size; rank++) {
        if (rank != group->rank && !group->board->left[rank])
            return -1;
        lost = rank == group->rank ? lost : (int32_t)rank;
    }
    return lost;
}

static uint64_t timeout_of(const struct cede_signal *signal)
{
    return signal->timeout_ns ? signal->timeout_ns : CEDE_GROUP_TIMEOUT_NS;
}

bool cede_signal_poll(const struct cede_signal *signal, uint64_t base, uint64_t since_ns,
                      cede_status *status_out)
{
    struct group *group = enter(signal->group);
    *status_out = group ? CEDE_OK : CEDE_INVALID_HANDLE;
    if (!group)
        return true;
    /* The word is read last, since a peer may post and then go. */
    uint64_t now_ns = cede_now_ns(), wanted = base + signal->value;
    int32_t lost = find_lost(group, now_ns);
    uint64_t value = atomic_load_explicit(word_of(group, signal), memory_order_acquire);
    /* Waits that run one by one would begin when the one before ends. */
    if (value >= wanted)
        group->came_ns = now_ns;
    since_ns = MIN(MAX(since_ns, group->came_ns), now_ns);
    if (value < wanted && lost >= 0)
        *status_out = cede_fail(
            CEDE_DEVICE_ERROR, "rank %d %s while signal %u of rank %u was awaited", lost,
            group->board->left[lost] ? "left the group" : "died", signal->index, signal->rank);
    else if (value < wanted && now_ns - since_ns >= timeout_of(signal))
        *status_out = cede_fail(CEDE_DEVICE_ERROR,
                                "timed out waiting for signal %u of rank %u to reach %" PRIu64
                                "; it is %" PRIu64,
                                signal->index, signal->rank, wanted, value);
    group->users--;
    return value >= wanted || *status_out != CEDE_OK;
}

uint32_t cede_group_listen(cede_group handle)
{
    struct group *group = enter(handle);
    if (!group)
        return 0;
    uint32_t heard = group->board->bell;
    group->users--;
    return heard;
}

void cede_group_sleep(cede_group handle, uint32_t heard, uint64_t timeout_ns)
{
    struct group *group = enter(handle);
    if (group) {
        sleep_on(group->board, heard, timeout_ns);
        group->users--;
    }
}

void cede_group_ring(cede_group handle)
{
    struct group *group = enter(handle);
    if (group) {
        ring(group->board);
        group->users--;
    }
}

cede_status cede_signal_await(const struct cede_signal *signal, uint64_t base)
{
    for (uint64_t since_ns = cede_now_ns();;) {
        cede_status status;
        uint32_t heard = cede_group_listen(signal->group);
        if (cede_signal_poll(signal, base, since_ns, &status))
            return status;
        cede_group_sleep(signal->group, heard, timeout_of(signal));
    }
}
