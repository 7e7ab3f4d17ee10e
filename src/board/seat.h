/* A process's place on the board for one device: its slot, doorbell and cell, and its cached view
 * of the other cells. The caller serialises all calls on a seat. */
#ifndef CEDE_BOARD_SEAT_H
#define CEDE_BOARD_SEAT_H

#include "board/board.h"
#include "board/roster.h"

struct cede_peer {
    uint64_t checksum; /* of its cell, as last read whole */
    uint64_t token, serial;
    int bell_fd;
};

struct cede_seat {
    const struct cede_settings *settings;
    struct cede_slot slot; /* the caller edits this, then reports it */
    int dir_fd, bell_fd;   /* the bell is readable when it has been rung; -1 while off the board */

    /* By cell, from cede_seat_read. This process's own on this device count as vacant. */
    struct cede_program *programs;
    size_t program_count;

    char stem[CEDE_STEM_BYTES];
    int slot_fd;
    struct cede_roster *roster;
    struct cede_cell cell; /* as last published */
    size_t cell_index;
    struct cede_cell *cells;
    struct cede_peer *peers;
    size_t capacity, open_bells, next_to_check;
};

/* Takes a place and tells the peers. Returns false with errno. Either way the seat is initialised,
 * and borrows settings. */
bool cede_seat_join(struct cede_seat *seat, const struct cede_settings *settings,
                    const struct cede_slot *slot);

/* Gives it up for good and tells the peers. */
void cede_seat_leave(struct cede_seat *seat);

/* Looks for peers that have died, and takes a new place if this one was deleted. */
void cede_seat_rescan(struct cede_seat *seat);

/* The first tells the peers, if the program has changed. The second writes the slot. */
void cede_seat_publish(struct cede_seat *seat, const struct cede_program *program);
void cede_seat_report(struct cede_seat *seat);

/* Refreshes programs. Of two processes that each publish and then read, at least one sees the
 * other's change, and so rings it. */
void cede_seat_read(struct cede_seat *seat);

/* Both take an element of programs. The second returns false if it cannot be read. */
void cede_seat_ring(struct cede_seat *seat, const struct cede_program *peer);
bool cede_seat_read_slot(struct cede_seat *seat, const struct cede_program *peer,
                         struct cede_slot *slot_out);

/* Empties the doorbell. Returns true if there may be new orders. */
bool cede_seat_answer(struct cede_seat *seat);

#endif
