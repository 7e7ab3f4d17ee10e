/* The notes of cuda.def and opencl.def, which say what a call's record holds. Each is an expression
 * that fills in `draft`. A place is AT(address), IN(object, offset) or NOWHERE. */
#ifndef CEDE_HOOK_RECORD_NOTES_H
#define CEDE_HOOK_RECORD_NOTES_H

#include <cede/record.h>

#define AT(address) ((struct cede_place){NULL, (uintptr_t)(address)})
#define IN(object, offset) ((struct cede_place){object, offset})
#define NOWHERE AT(0)

#define MOVES(what, source, target, size)                                            \
    (draft->kind = CEDE_RECORD_##what, draft->from = (source), draft->to = (target), \
     draft->size_bytes = (size))
#define COPIES(source, target, size) MOVES(COPY, source, target, size)
#define FILLS(target, size) MOVES(FILL, NOWHERE, target, size)
#define STRIDED(note) (note, draft->flags |= CEDE_RECORD_STRIDED)
#define BLOCKS_IF(condition, note) (note, draft->flags |= (condition) ? CEDE_RECORD_BLOCKING : 0)
#define WAITS BLOCKS_IF(true, draft->kind = CEDE_RECORD_WAIT)
#define AFTER(count, events) (draft->wait_count = (count), draft->waits = (void *const *)(events))

#endif
