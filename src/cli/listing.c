#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "board/board.h"
#include "cli/cli.h"

struct walk {
    int dir_fd;
    struct cede_listing *listing;
};

static void add(const char *stem, void *data)
{
    struct walk *walk = data;
    struct cede_listing *listing = walk->listing;
    int fd = cede_board_open_slot(walk->dir_fd, stem);
    if (fd < 0)
        return;
    struct cede_slot slot, *slots;
    pid_t pid = cede_board_check_owner(walk->dir_fd, stem, fd);
    enum cede_slot_status status = pid < 0 ? CEDE_SLOT_NOT_NOW : cede_slot_read(fd, &slot);
    close(fd);
    if (status == CEDE_SLOT_FOREIGN)
        cede_log("ignoring %s.slot: it is corrupt or from another version of cede", stem);
    if (status != CEDE_SLOT_OK ||
        !(slots = reallocarray(listing->slots, listing->count + 1, sizeof slot)))
        return;
    if (pid > 0)
        slot.pid = pid;
    slots[listing->count++] = slot;
    listing->slots = slots;
}

static int compare(const void *a, const void *b)
{
    const struct cede_slot *left = a, *right = b;
    int order = strcmp(left->device, right->device);
    if (order)
        return order;
    if (left->program.priority != right->program.priority)
        return left->program.priority > right->program.priority ? -1 : 1;
    return (left->pid > right->pid) - (left->pid < right->pid);
}

bool cede_cli_list(const struct cede_settings *settings, struct cede_listing *listing_out)
{
    *listing_out = (struct cede_listing){0};
    if (access(settings->dir, F_OK) != 0)
        return errno == ENOENT;
    struct walk walk = {cede_board_open(settings), listing_out};
    if (walk.dir_fd < 0)
        return false;
    cede_board_list(walk.dir_fd, add, &walk);
    close(walk.dir_fd);
    if (listing_out->count)
        qsort(listing_out->slots, listing_out->count, sizeof *listing_out->slots, compare);
    return true;
}
