/* Orders change running programs. They are small files on the board: one with the terms of a job,
 * and one with the board's policy. Programs take them up when they join and when they are rung.
 *
 * A program obeys a job's orders only if the file is its own user's, and a policy only if the file
 * is root's or belongs to the owner of the directory. */
#ifndef CEDE_BOARD_ORDERS_H
#define CEDE_BOARD_ORDERS_H

#include "board/board.h"

struct cede_job_orders {
    uint64_t stamp_ns; /* newer orders have a larger one */
    uint64_t job;
    struct cede_terms terms;
    int32_t job_pid; /* the orders are kept while that process lives, for the job's later ones */
    uint32_t unused;
};

struct cede_board_orders {
    char policy[CEDE_POLICY_NAME_BYTES];
    uint32_t at_once; /* how many jobs an order lets run together */
    uint32_t unused;
};

/* Each replaces its file whole and rings the programs. They return false with errno, which is EPERM
 * if those would not obey the caller. The first sets the stamp, which then appears in the slots. */
bool cede_orders_give_job(int dir_fd, uid_t owner, struct cede_job_orders *orders);
bool cede_orders_give_board(int dir_fd, const struct cede_board_orders *orders);

/* Returns false if the job has none from that user. */
bool cede_orders_read_job(int dir_fd, uint64_t job, uid_t owner,
                          struct cede_job_orders *orders_out);

/* Gives the default policy unless there are valid orders. */
struct cede_board_orders cede_orders_read_board(int dir_fd);

/* Removes the orders of jobs that have ended. The caller's own job goes on, unless it passes 0. */
void cede_orders_sweep(int dir_fd, uint64_t own_job);

#endif
