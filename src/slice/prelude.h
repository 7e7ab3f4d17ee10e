/* What lets a kernel see its whole launch from inside a slice.
 *
 * A slice is launched in three dimensions, with a global offset whose 192 bits hold a mark, the
 * launch's true offset and size, and the slice's place in it. The prelude, which goes ahead of a
 * program's source, overloads the work-item functions to read them from there. In a launch without
 * the mark they answer as the driver's own, so binaries also run without cede. */
#ifndef CEDE_SLICE_PRELUDE_H
#define CEDE_SLICE_PRELUDE_H

#include "slice/grid.h"

/* Without this build option the prelude is empty. With it, a build fails unless the compiler binds
 * every use of those functions to the prelude's. A new encoding needs a new number, since programs
 * keep binaries. */
#define CEDE_PRELUDE_MACRO "__CEDE_SLICES_1"
#define CEDE_PRELUDE_OPTION "-D" CEDE_PRELUDE_MACRO

/* A symbol that such a build defines, and so leaves in most drivers' binaries. The prelude spells
 * it in two pieces, since some binaries include their source. */
#define CEDE_PRELUDE_SYMBOL_TAIL "_in_force"
#define CEDE_PRELUDE_SYMBOL CEDE_PRELUDE_MACRO CEDE_PRELUDE_SYMBOL_TAIL

extern const char cede_prelude[];

/* The arguments of clEnqueueNDRangeKernel, in three dimensions. */
struct cede_range {
    size_t offset[3], global[3], local[3];
};

/* The grid with the largest offsets and the most groups that can be encoded. */
extern const struct cede_grid cede_prelude_limits;

bool cede_prelude_can_encode(const struct cede_grid *grid);
struct cede_range cede_prelude_encode(const struct cede_grid *grid, struct cede_box box);

#endif
