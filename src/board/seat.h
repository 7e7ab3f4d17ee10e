/* A process's place on the board for one device: its own slot and doorbell, and its cached view of
 * the other processes' slots for that device. The caller serialises all calls on a seat. */
#ifndef CEDE_BOARD_SEAT_H
#define CEDE_BOARD_SEAT_H

#include "board/board.h"

struct cede_peer {
    char stem[CEDE_STEM_BYTES];
    int slot_fd, bell_fd;
    bool listed, readable;
    struct cede_program program; /* as last read whole */
};

struct cede_seat {
    const struct cede_settings *settings;
    struct cede_slot slot; /* the caller edits this, then publishes it */
    int bell_fd;           /* readable when a peer has rung; -1 while off the board */

    char stem[CEDE_STEM_BYTES];
    int dir_fd, slot_fd;
    struct cede_peer *peers;
    struct cede_program *programs; /* of the readable peers, from cede_seat_read */
    size_t peer_count, program_count, capacity;
};

/* Takes a slot and tells the peers. Returns false with errno. Either way the seat is initialised,
 * and borrows settings. */
bool cede_seat_join(struct cede_seat *seat, const struct cede_settings *settings,
                    const struct cede_slot *slot);

/* Removes the slot and tells the peers. */
void cede_seat_leave(struct cede_seat *seat);

/* Finds who has come and gone, and takes a new slot if this one was deleted. */
void cede_seat_rescan(struct cede_seat *seat);

void cede_seat_publish(struct cede_seat *seat);

/* Refreshes programs. Of two processes that each publish and then read, at least one sees the
 * other's change, and so rings it. */
void cede_seat_read(struct cede_seat *seat);

/* Wakes the busy peers whose verdict may depend on this slot. The idle read when they next work.
 * After a change of priority, `all` wakes every peer. */
void cede_seat_ring(struct cede_seat *seat, bool all);

/* Empties the doorbell. Returns true if someone has joined or left. */
bool cede_seat_answer(struct cede_seat *seat);

#endif
