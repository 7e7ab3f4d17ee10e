#include "launch/names.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/dl.h"
#include "base/hash.h"
#include "base/table.h"

#if defined(CEDE_PIN) && defined(__x86_64__)
CEDE_PIN(dlmopen, "GLIBC_2.3.4");
#elif defined(CEDE_PIN)
CEDE_PIN(dlmopen, CEDE_GLIBC_FIRST);
#endif

struct interned {
    struct cede_entry entry; /* keyed by the symbol's hash, or what follows that if it is taken */
    struct cede_name name;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct cede_table names;

static char *(*cxa_demangle)(const char *symbol, char *buffer, size_t *size, int *status);
static void (*cxa_free)(void *memory) = free;

/* A C++ runtime that the program has not loaded goes in a namespace of its own, where it cannot
 * take the place of a newer one that the program may yet load. */
static void find_runtime(void)
{
    cxa_demangle = cede_dl_own("libstdc++.so", "__cxa_demangle");
    void *library = cxa_demangle ? NULL : dlmopen(LM_ID_NEWLM, "libstdc++.so.6", RTLD_LAZY);
    if (library) {
        cxa_demangle = cede_dl_dlsym()(library, "__cxa_demangle");
        cxa_free = cede_dl_dlsym()(library, "free");
    }
    dlerror();
}

/* NULL if it is not a mangled name. */
static char *demangle(const char *symbol)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (strncmp(symbol, "_Z", 2) != 0)
        return NULL;
    pthread_once(&once, find_runtime);
    char *theirs = cxa_demangle ? cxa_demangle(symbol, NULL, NULL, NULL) : NULL;
    char *ours = theirs ? strdup(theirs) : NULL;
    cxa_free(theirs);
    return ours;
}

/* Leaves *key_out at the key that it has or would take. */
static struct interned *find(const char *symbol, uint64_t *key_out)
{
    for (*key_out = cede_hash_text(symbol) | 1;; *key_out += 2) {
        struct interned *found = cede_table_find(&names, *key_out);
        if (!found || !strcmp(found->name.symbol, symbol))
            return found;
    }
}

struct cede_name cede_name_intern(const char *symbol)
{
    uint64_t key;
    struct interned *found = find(symbol, &key);
    if (found)
        return found->name;
    char *copy = strdup(symbol), *demangled = demangle(symbol);
    pthread_mutex_lock(&lock);
    found = find(symbol, &key);
    if (!found && copy && (found = cede_table_vacancy(&names, key, sizeof *found))) {
        found->name = (struct cede_name){copy, demangled ? demangled : copy};
        cede_entry_set_key(&found->entry, key);
        copy = demangled = NULL;
    }
    pthread_mutex_unlock(&lock);
    free(copy);
    free(demangled);
    return found ? found->name : (struct cede_name){"?", "?"};
}

char *cede_name_stem(const char *name)
{
    char *stem = malloc(strlen(name) + 1), *end = stem;
    if (!stem)
        return NULL;
    for (int depth = 0; *name; name++) {
        if (*name == '<' || *name == '(')
            depth++;
        else if (*name == '>' || *name == ')')
            depth--;
        else if (!depth && *name == ' ')
            end = stem; /* that was the result type */
        else if (!depth && *name == ':' && (end == stem || !strncmp(name - 1, ")::", 3)))
            name += name[1] == ':'; /* after "(anonymous namespace)" */
        else if (!depth)
            *end++ = *name;
    }
    *end = '\0';
    return stem;
}
