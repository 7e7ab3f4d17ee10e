/* Only in libcede. The preloaded library has its own. */
#include "sched/claim.h"

const bool cede_hooked = false;
