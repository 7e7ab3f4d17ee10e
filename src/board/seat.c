#include "board/seat.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/hash.h"
#include "base/text.h"

enum {
    RING_CHANGE = 'c',
    RING_MEMBERS = 'm',
    DEVICE_PART = 17,  /* bytes of a stem that name the device */
    PROCESS_PART = 34, /* and those that name the device and the process */
    JOIN_TRIES = 8,
};

/* Opened for reading as well, so that a write never raises SIGPIPE. */
static int open_bell(int dir_fd, const char *stem)
{
    const int flags = O_RDWR | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC;
    int fd = cede_fd_hide(openat(dir_fd, cede_board_bell_name(stem).text, flags));
    struct stat status;
    if (fd >= 0 && (cede_fd_stat(fd, &status) != 0 || !S_ISFIFO(status.st_mode)))
        cede_fd_close(&fd);
    return fd;
}

static void ring(struct cede_seat *seat, struct cede_peer *peer, char news)
{
    if (peer->bell_fd < 0)
        peer->bell_fd = open_bell(seat->dir_fd, peer->stem);
    (void)!write(peer->bell_fd, &news, 1); /* a full bell has been rung already */
}

static void ring_all(struct cede_seat *seat)
{
    for (size_t i = 0; i < seat->peer_count; i++)
        ring(seat, &seat->peers[i], RING_MEMBERS);
}

static void drop_peer(struct cede_seat *seat, size_t index)
{
    cede_fd_close(&seat->peers[index].slot_fd);
    cede_fd_close(&seat->peers[index].bell_fd);
    seat->peers[index] = seat->peers[--seat->peer_count];
}

static bool make_room(struct cede_seat *seat)
{
    if (seat->peer_count < seat->capacity)
        return true;
    size_t capacity = seat->capacity * 2 + 4;
    struct cede_peer *peers = realloc(seat->peers, capacity * sizeof *peers);
    if (!peers)
        return false;
    seat->peers = peers;
    struct cede_program *programs = realloc(seat->programs, capacity * sizeof *programs);
    if (!programs)
        return false;
    seat->programs = programs;
    seat->capacity = capacity;
    return true;
}

static void note_peer(const char *stem, void *data)
{
    struct cede_seat *seat = data;
    if (strncmp(stem, seat->stem, DEVICE_PART) != 0 || !strncmp(stem, seat->stem, PROCESS_PART))
        return;
    for (size_t i = 0; i < seat->peer_count; i++) {
        if (!strcmp(seat->peers[i].stem, stem)) {
            seat->peers[i].listed = true;
            return;
        }
    }
    int fd = make_room(seat) ? cede_board_open_slot(seat->dir_fd, stem) : -1;
    if (fd < 0)
        return;
    struct cede_peer *peer = &seat->peers[seat->peer_count++];
    *peer = (struct cede_peer){.slot_fd = fd, .bell_fd = -1, .listed = true};
    snprintf(peer->stem, sizeof peer->stem, "%s", stem);
}

static void list_peers(struct cede_seat *seat)
{
    for (size_t i = 0; i < seat->peer_count; i++)
        seat->peers[i].listed = false;
    cede_board_list(seat->dir_fd, note_peer, seat);
    for (size_t i = seat->peer_count; i-- > 0;) {
        struct cede_peer *peer = &seat->peers[i];
        if (!peer->listed || cede_board_check_owner(seat->dir_fd, peer->stem, peer->slot_fd) < 0)
            drop_peer(seat, i);
    }
}

static bool is_linked(int fd)
{
    struct stat status;
    return cede_fd_stat(fd, &status) == 0 && status.st_nlink > 0;
}

/* A peer may take a new slot for a dead one before it is locked; then try another name. */
static bool create_slot(struct cede_seat *seat)
{
    static atomic_uint serial;
    for (int try = 0; try < JOIN_TRIES; try++) {
        snprintf(seat->stem, sizeof seat->stem, "%016" PRIx64 "-%016" PRIx64 "-%x",
                 cede_hash_text(seat->slot.device), cede_board_process_token(),
                 atomic_fetch_add(&serial, 1));
        seat->slot_fd = cede_fd_hide(openat(seat->dir_fd, cede_board_slot_name(seat->stem).text,
                                            O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
        if (seat->slot_fd < 0)
            return false;
        struct flock lock = {.l_type = F_WRLCK};
        if (fcntl(seat->slot_fd, F_SETLK, &lock) == 0 && is_linked(seat->slot_fd))
            return true;
        int saved = errno;
        cede_board_remove(seat->dir_fd, seat->stem);
        cede_fd_close(&seat->slot_fd);
        errno = saved;
    }
    return false;
}

static bool create_bell(struct cede_seat *seat)
{
    if (mkfifoat(seat->dir_fd, cede_board_bell_name(seat->stem).text, 0600) == 0)
        seat->bell_fd = open_bell(seat->dir_fd, seat->stem);
    return seat->bell_fd >= 0;
}

static bool sit_down(struct cede_seat *seat)
{
    seat->dir_fd = cede_board_open(seat->settings);
    /* Who may meet on a board is up to its directory's permissions, not to each program's umask. */
    if (seat->dir_fd < 0 || !create_slot(seat) || !create_bell(seat) ||
        fchmod(seat->slot_fd, 0644) != 0 || fchmod(seat->bell_fd, 0666) != 0 ||
        !cede_slot_write(seat->slot_fd, &seat->slot)) {
        int saved = errno;
        cede_seat_leave(seat);
        errno = saved;
        return false;
    }
    list_peers(seat);
    ring_all(seat);
    return true;
}

bool cede_seat_join(struct cede_seat *seat, const struct cede_settings *settings,
                    const struct cede_slot *slot)
{
    *seat = (struct cede_seat){
        .settings = settings, .slot = *slot, .bell_fd = -1, .dir_fd = -1, .slot_fd = -1};
    return sit_down(seat);
}

void cede_seat_leave(struct cede_seat *seat)
{
    if (seat->slot_fd >= 0) {
        cede_board_remove(seat->dir_fd, seat->stem);
        ring_all(seat);
    }
    while (seat->peer_count)
        drop_peer(seat, 0);
    seat->program_count = 0;
    cede_fd_close(&seat->bell_fd);
    cede_fd_close(&seat->slot_fd);
    cede_fd_close(&seat->dir_fd);
}

void cede_seat_rescan(struct cede_seat *seat)
{
    bool seated = seat->slot_fd >= 0;
    if (is_linked(seat->slot_fd) && is_linked(seat->bell_fd)) {
        list_peers(seat);
        return;
    }
    cede_seat_leave(seat);
    if (!sit_down(seat) && seated)
        cede_board_log_failure(seat->settings, "; running unscheduled until it is back");
}

void cede_seat_publish(struct cede_seat *seat)
{
    cede_slot_write(seat->slot_fd, &seat->slot); /* if it fails, the lease lapses */
}

void cede_seat_read(struct cede_seat *seat)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    static atomic_int barrier;
    /* Orders the publish before the reads. It pairs with the same line in each peer. */
    atomic_exchange(&barrier, 0);

    seat->program_count = 0;
    for (size_t i = 0; i < seat->peer_count; i++) {
        struct cede_peer *peer = &seat->peers[i];
        struct cede_slot slot;
        enum cede_slot_status status = cede_slot_read(peer->slot_fd, &slot);
        if (status == CEDE_SLOT_OK) {
            peer->program = slot.program;
            peer->readable = true;
        } else if (status == CEDE_SLOT_FOREIGN && !atomic_flag_test_and_set(&warned)) {
            cede_log("ignoring %.700s/%s.slot: it is corrupt or from another version of cede",
                     seat->settings->dir, peer->stem);
        }
        if (peer->readable)
            seat->programs[seat->program_count++] = peer->program;
    }
}

void cede_seat_ring(struct cede_seat *seat, bool all)
{
    for (size_t i = 0; i < seat->peer_count; i++) {
        struct cede_peer *peer = &seat->peers[i];
        if (all || (peer->program.want != CEDE_WANT_NOTHING &&
                    peer->program.priority <= seat->slot.program.priority))
            ring(seat, peer, RING_CHANGE);
    }
}

bool cede_seat_answer(struct cede_seat *seat)
{
    char news[4096];
    ssize_t count = read(seat->bell_fd, news, sizeof news);
    return count > 0 && memchr(news, RING_MEMBERS, (size_t)count);
}
