/* cede's slow paths run on the program's threads. A shield keeps them from changing errno, and from
 * being cancelled while they hold a lock. */
#ifndef CEDE_BASE_SHIELD_H
#define CEDE_BASE_SHIELD_H

#include <errno.h>
#include <pthread.h>

struct cede_shield {
    int error, cancel_state;
};

static inline struct cede_shield cede_shield_raise(void)
{
    struct cede_shield shield = {.error = errno};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &shield.cancel_state);
    return shield;
}

static inline void cede_shield_lower(const struct cede_shield *shield)
{
    pthread_setcancelstate(shield->cancel_state, NULL);
    errno = shield->error;
}

/* Shields the rest of the block. */
#define CEDE_SHIELD()                                                               \
    struct cede_shield shield __attribute__((cleanup(cede_shield_lower), unused)) = \
        cede_shield_raise()

#endif
