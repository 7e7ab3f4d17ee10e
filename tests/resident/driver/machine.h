/* What the queue protocol is made of when each worker is a host thread; see device/crew.h.
 * ThreadSanitizer does not follow fences, so here each atomic operation carries its own order. */
#ifndef TESTS_RESIDENT_DRIVER_MACHINE_H
#define TESTS_RESIDENT_DRIVER_MACHINE_H

#include <sched.h>

#include "base/clock.h"
#include "flow/resident/device/layout.h"

#define CEDE_CODE static inline
#define CEDE_ASIDE static

#define cede_lane() 0U
#define cede_lanes() 1U
#define cede_sync() (void)0
#define cede_sync_any(mine) (mine)
#define cede_meet_any(mine) (mine)
#define cede_warp_any(mine) (mine)
#define cede_pin(value) (value)

#define cede_load(word) __atomic_load_n(word, __ATOMIC_ACQUIRE)
#define cede_store(word, value) (void)__atomic_exchange_n(word, value, __ATOMIC_RELEASE)
#define cede_add(word, value) __atomic_fetch_add(word, value, __ATOMIC_ACQ_REL)
#define cede_count(word, value) (void)__atomic_fetch_add(word, value, __ATOMIC_RELEASE)
#define cede_or(word, value) (void)__atomic_fetch_or(word, value, __ATOMIC_RELAXED)
#define cede_acquire() (void)0
#define cede_release() (void)0

#define cede_host_load cede_load
#define cede_host_store cede_store
#define cede_host_acquire cede_acquire
#define cede_host_release cede_release

#define cede_clock_ns cede_now_ns

static inline uint64_t cede_min(uint64_t *word, uint64_t value)
{
    uint64_t old = cede_load(word);
    while (value < old && !__atomic_compare_exchange_n(word, &old, value, true, __ATOMIC_ACQ_REL,
                                                       __ATOMIC_ACQUIRE))
        continue;
    return old;
}

static inline void cede_pause(uint64_t waited_ns)
{
    if (waited_ns > 200 * CEDE_US)
        cede_sleep(50 * CEDE_US);
    else
        sched_yield();
}

static uint32_t cede_place(void);
static void cede_run_task(uint32_t task, const uint64_t *args);

#endif
