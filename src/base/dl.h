/* Symbol look-ups that go past cede's own dlsym hook. */
#ifndef CEDE_BASE_DL_H
#define CEDE_BASE_DL_H

typedef void *cede_dlsym_fn(void *handle, const char *name);

/* The dlsym that the program would call without cede. Safe before main and inside malloc. */
cede_dlsym_fn *cede_dl_dlsym(void);

/* A handle to the loaded library whose file name starts with prefix, which stays loaded from then
 * on; or NULL. Loads nothing. */
void *cede_dl_library(const char *prefix);

/* That library's own definition of name, or NULL. Leaves no dlerror behind. */
void *cede_dl_own(const char *prefix, const char *name);

/* What a call to name would reach without cede: the next definition in the global scope, else that
 * library's own. Leaves no dlerror behind. */
void *cede_dl_next(const char *prefix, const char *name);

#endif
