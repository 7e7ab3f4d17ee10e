#include "tools/check/order.h"

#include <stdlib.h>

#include "tools/check/blocks.h"
#include "tools/check/watches.h"

static struct strand {
    uint64_t last, seen; /* the ticks of its last step, and of the last that the host follows */
} * strands;
static size_t strand_count;

static size_t *idle, idle_count; /* the strands whose every step the host follows */

struct cede_step *cede_step_create(const char *call)
{
    struct cede_step *step = cede_check_new(sizeof *step);
    step->references = 1;
    cede_actor_init(&step->actor, call);
    return step;
}

struct cede_step *cede_step_ref(struct cede_step *step)
{
    step->references++;
    return step;
}

void cede_step_unref(struct cede_step *step)
{
    if (!step || --step->references)
        return;
    cede_accesses_drop(step);
    free(step->clock);
    free(step);
}

void cede_step_follow(struct cede_step *step, struct cede_step *earlier)
{
    if (!earlier)
        return;
    CEDE_APPEND(step->before, step->before_count, cede_step_ref(earlier));
    if (earlier->is_placed)
        return;
    CEDE_APPEND(earlier->after, earlier->after_count, cede_step_ref(step));
    step->unplaced_count++;
}

static bool is_seen(struct cede_moment moment)
{
    return moment.tick <= strands[moment.strand].seen;
}

static int by_strand(const void *left, const void *right)
{
    const struct cede_moment *a = left, *b = right;
    return (a->strand > b->strand) - (a->strand < b->strand);
}

static void merge_clocks(struct cede_step *step)
{
    size_t count = 0;
    for (size_t i = 0; i < step->before_count; i++) {
        struct cede_step *earlier = step->before[i];
        for (size_t j = 0; j < earlier->clock_count; j++)
            if (!is_seen(earlier->clock[j]))
                CEDE_APPEND(step->clock, count, earlier->clock[j]);
        step->has_failed |= earlier->has_failed && !cede_host_follows(earlier);
        cede_step_unref(earlier);
    }
    free(step->before);
    if (count > 1)
        qsort(step->clock, count, sizeof *step->clock, by_strand);
    for (size_t i = 0, kept = 0; i < count; i++) {
        if (!kept || step->clock[kept - 1].strand != step->clock[i].strand)
            step->clock[kept++] = step->clock[i];
        else if (step->clock[kept - 1].tick < step->clock[i].tick)
            step->clock[kept - 1] = step->clock[i];
        step->clock_count = kept;
    }
}

/* Extends a strand whose last step it follows. */
static void choose_strand(struct cede_step *step)
{
    for (struct cede_moment *each = step->clock; each != step->clock + step->clock_count; each++) {
        if (each->tick == strands[each->strand].last) {
            each->tick = ++strands[each->strand].last;
            step->moment = *each;
            return;
        }
    }
    size_t strand = idle_count ? idle[--idle_count] : strand_count;
    if (strand == strand_count)
        CEDE_APPEND(strands, strand_count, (struct strand){0, 0});
    step->moment = (struct cede_moment){strand, ++strands[strand].last};
    CEDE_APPEND(step->clock, step->clock_count, step->moment);
    qsort(step->clock, step->clock_count, sizeof *step->clock, by_strand);
}

void cede_step_submit(struct cede_step *step)
{
    if (step->unplaced_count || step->is_placed)
        return;
    struct cede_step **ready = NULL;
    size_t count = 0;
    CEDE_APPEND(ready, count, cede_step_ref(step));
    for (size_t next = 0; next < count; next++) {
        step = ready[next];
        merge_clocks(step);
        choose_strand(step);
        step->is_placed = true;
        cede_accesses_check(step);
        for (size_t i = 0; i < step->after_count; i++) {
            if (--step->after[i]->unplaced_count)
                cede_step_unref(step->after[i]);
            else
                CEDE_APPEND(ready, count, step->after[i]);
        }
        free(step->after);
        cede_step_unref(step);
    }
    free(ready);
}

bool cede_step_precedes(const struct cede_step *earlier, const struct cede_step *later)
{
    const struct cede_moment *known =
        bsearch(&earlier->moment, later->clock, later->clock_count, sizeof *known, by_strand);
    return is_seen(earlier->moment) || (known && known->tick >= earlier->moment.tick);
}

bool cede_host_follows(const struct cede_step *step)
{
    return step->is_placed && is_seen(step->moment);
}

static void see(struct cede_moment moment)
{
    if (is_seen(moment))
        return;
    strands[moment.strand].seen = moment.tick;
    if (moment.tick == strands[moment.strand].last)
        CEDE_APPEND(idle, idle_count, moment.strand);
}

void cede_host_join(const struct cede_step *step)
{
    for (size_t i = 0; step && i < step->clock_count; i++)
        see(step->clock[i]);
    for (size_t i = 0; !step && i < strand_count; i++)
        see((struct cede_moment){i, strands[i].last});
    cede_watches_settle();
}
