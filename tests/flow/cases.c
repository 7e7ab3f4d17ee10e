#include "cases.h"

#define CASES_MAX 128

static struct {
    const char *name;
    void (*run)(void);
} cases[CASES_MAX];
static int case_count;

void add_case(const char *name, void (*run)(void))
{
    CHECK(case_count < CASES_MAX);
    cases[case_count].name = name;
    cases[case_count++].run = run;
}

cede_flow open_flow(const struct cede_flow_options *options)
{
    cede_flow flow;
    OK(cede_flow_create(options, &flow));
    return flow;
}

cede_buffer borrow(cede_flow flow, void *memory, size_t size_bytes)
{
    cede_buffer buffer;
    OK(cede_flow_buffer(flow, memory, size_bytes, &buffer));
    return buffer;
}

cede_buffer temporary(cede_flow flow, size_t size_bytes)
{
    cede_buffer buffer;
    OK(cede_flow_temporary(flow, size_bytes, &buffer));
    return buffer;
}

struct cede_flow_stats stats_of(cede_flow flow)
{
    struct cede_flow_stats stats;
    OK(cede_flow_get_stats(flow, &stats));
    return stats;
}

cede_status nothing(void *const *args, uint64_t block)
{
    (void)args, (void)block;
    return CEDE_OK;
}

cede_status breaks(void *const *args, uint64_t block)
{
    (void)args, (void)block;
    return cede_fail(CEDE_UNSUPPORTED, "it broke");
}

cede_status increment(void *const *args, uint64_t block)
{
    (void)block;
    ++*(long *)args[0];
    return CEDE_OK;
}

cede_status successor(void *const *args, uint64_t block)
{
    (void)block;
    *(long *)args[0] = *(const long *)args[1] + 1;
    return CEDE_OK;
}

cede_status meet(void *const *args, uint64_t block)
{
    (void)block;
    struct meeting *meeting = *(void *const *)args[0];
    meeting->present++;
    UNTIL(meeting->present >= meeting->size);
    return CEDE_OK;
}

int main(int count, char **words)
{
    for (int i = 0; i < case_count; i++) {
        if (count == 1) {
            puts(cases[i].name);
        } else if (!strcmp(words[1], cases[i].name)) {
            cases[i].run();
            return 0;
        }
    }
    return count > 1;
}
