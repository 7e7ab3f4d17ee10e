/* The columns of `cede ps` and `cede top`. Names are left to the caller: they go last, where
 * neither their length nor wide characters can upset the rest. */
#ifndef CEDE_CLI_LAYOUT_H
#define CEDE_CLI_LAYOUT_H

#include "cli/listing.h"

#define CEDE_LAYOUT_COLUMNS 17
#define CEDE_LINE_BYTES 1024

struct cede_layout {
    int widths[CEDE_LAYOUT_COLUMNS]; /* 0 leaves a column out */
    int gap;
    bool wide, has_several_devices;
};

struct cede_line {
    char text[CEDE_LINE_BYTES]; /* ends in a gap */
    int state_start;
};

/* Unless it is wide, it has no column for what no row has set, and shortens long cells. */
struct cede_layout cede_layout_plan(const struct cede_listing *listing, bool wide);

int cede_layout_width(const struct cede_layout *layout);

/* Narrows the gaps, and then leaves out the least useful columns, until it fits or little is left.
 */
void cede_layout_fit(struct cede_layout *layout, int width);

/* The headings, if row is NULL. */
struct cede_line cede_layout_line(const struct cede_layout *layout, const struct cede_row *row);

/* Prints it all, names too. */
void cede_layout_print(const struct cede_listing *listing, bool wide);

#endif
