/* The board is a directory of slots. There is no daemon: each slot's owner holds a lock on it,
 * which the kernel drops when the owner dies or execs, and whoever finds one unlocked removes it.
 * Beside each slot is a FIFO, its owner's doorbell. Nothing here ever waits. */
#ifndef CEDE_BOARD_BOARD_H
#define CEDE_BOARD_BOARD_H

#include <sys/types.h>

#include "board/slot.h"

/* Files are called DEVICE-PROCESS-N.slot and .bell, the first two parts being 16 hex digits. */
#define CEDE_STEM_BYTES 48

struct cede_file_name {
    char text[CEDE_STEM_BYTES + sizeof ".slot"];
};

void cede_board_stem(uint64_t device, uint64_t token, uint64_t serial,
                     char stem_out[CEDE_STEM_BYTES]);
struct cede_file_name cede_board_slot_name(const char *stem);
struct cede_file_name cede_board_bell_name(const char *stem);

/* The PROCESS part of this process's stems. It is unique across PID namespaces, and new after an
 * exec. */
uint64_t cede_board_process_token(void);

/* Opens the directory, creating it if need be. Returns -1 with errno; EPERM means that the default
 * directory, which anyone could have made first, is not private to this user. */
int cede_board_open(const struct cede_settings *settings);

/* Creates the directory if need be, and checks that a slot could be made. Returns false with errno.
 */
bool cede_board_prepare(const struct cede_settings *settings);

/* Logs why cede_board_open or a join failed, from errno, and what follows from that. */
void cede_board_log_failure(const struct cede_settings *settings, const char *consequence);

/* Call visit with the name of each file, and with the stem of each slot. */
void cede_board_list_files(int dir_fd, void (*visit)(const char *name, void *data), void *data);
void cede_board_list(int dir_fd, void (*visit)(const char *stem, void *data), void *data);

/* Opens another process's slot for reading. Returns -1 if it cannot, and for this process's own,
 * since closing any descriptor of a file drops the lock on it. */
int cede_board_open_slot(int dir_fd, const char *stem);

/* Returns the PID of the slot's owner as this process sees it, or 0 if that is in a namespace that
 * it cannot see. If the owner is gone, removes the files and returns -1. */
pid_t cede_board_check_owner(int dir_fd, const char *stem, int slot_fd);

void cede_board_remove(int dir_fd, const char *stem);

/* Remove what ended programs have left; tidy is for a caller that has checked each slot's owner.
 * The caller's own job goes on, unless it passes 0. */
void cede_board_tidy(int dir_fd, uint64_t own_job);
void cede_board_sweep(int dir_fd, uint64_t own_job);

enum cede_ring {
    CEDE_RING_CHANGE = 'c',
    CEDE_RING_ORDERS = 'o',
};

/* Returns -1 if it cannot, which the second accepts. */
int cede_board_open_bell(int dir_fd, const char *stem);
void cede_board_ring(int bell_fd, enum cede_ring why);

#endif
