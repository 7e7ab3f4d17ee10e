/* Compiling, and bad input. */
#include "cases.h"

EMBED(blocks_text, "blocks.cuh");

static const char *const block_tasks[] = {"reverse<unsigned long long>", "space::nothing"};

static cede_status compile(const char *text, const char *task, const char *option)
{
    void *kernel;
    return cede_flow_compile(
        flow,
        &(struct cede_source){text, "my \"file\".cu", &task, 1, .options = &option, option != NULL},
        &kernel);
}

static cede_status do_nothing(void *const *args, void *queue)
{
    (void)args, (void)queue;
    return CEDE_OK;
}

static void open_bare_flow(enum cede_executor_kind executor, cede_flow *flow_out)
{
    open_device();
    OK(cede_flow_create(&(struct cede_flow_options){.executor = executor}, flow_out));
}

#define REFUSED(status, text, ...) \
    (FAILS(status, text, __VA_ARGS__), FAILS(status, "task 1", WAIT()))
#define ONE CEDE_ARGS(cede_update(WORD(0)), NUMBER_ARG(1))

void case_bad_input(void)
{
    open_flow(NULL);
    REFUSED(CEDE_INVALID_ARGUMENT, "1025 by 1 by 1 threads", SUBMIT(ADD, .block = {1025}, ONE));
    REFUSED(CEDE_INVALID_ARGUMENT, "threads", SUBMIT(ADD, .block = {1 << 16, 1 << 16}, ONE));
    REFUSED(CEDE_INVALID_ARGUMENT, "its grid", SUBMIT(ADD, .grid = {1, 1 << 16}, ONE));
    REFUSED(CEDE_INVALID_ARGUMENT, "1048576 bytes of shared memory",
            SUBMIT(ADD, .shared_bytes = 1 << 20, ONE));
    REFUSED(CEDE_INVALID_ARGUMENT, "takes 1 arguments, not 2", SUBMIT(NUMBER, ONE));
    REFUSED(CEDE_INVALID_ARGUMENT, "argument 1 has 8 bytes, not 4",
            SUBMIT(ADD, CEDE_ARGS(cede_update(WORD(0)), cede_value("abc", 4))));
    REFUSED(CEDE_UNSUPPORTED, "no calls",
            cede_flow_submit(flow, &(struct cede_task){.call = do_nothing}));
    REFUSED(CEDE_INVALID_HANDLE, "not from this flow",
            cede_flow_submit(flow, &(struct cede_task){.kernel = do_nothing}));
    struct test_launches before, after;
    count_launches(&before);
    OK(WAIT());
    count_launches(&after);
    CHECK(get(0) == 0 && after.count == before.count);

    FAILS(CEDE_INVALID_ARGUMENT, "null", cede_flow_compile(flow, NULL, NULL));
    FAILS(CEDE_INVALID_ARGUMENT, "name", compile("", "a\nb", NULL));
    FAILS(CEDE_INVALID_ARGUMENT, "#include it", compile("", "add", "--pre-include=a.h"));
    FAILS(CEDE_INVALID_ARGUMENT, "#include it", compile("", "add", " -include a.h"));
    FAILS(CEDE_INVALID_ARGUMENT, "threads_max",
          cede_flow_compile(flow, &(struct cede_source){"", .threads_max = 1025}, NULL));

    cede_flow other;
    open_bare_flow(CEDE_EXECUTOR_RESIDENT, &other);
    FAILS(CEDE_INVALID_HANDLE, "not from this flow",
          cede_flow_submit(other, &(struct cede_task){.kernel = kernels[ADD]}));
    CHECK(cede_flow_destroy(other) == CEDE_INVALID_HANDLE);
    open_bare_flow(CEDE_EXECUTOR_SERIAL, &other);
    FAILS(CEDE_UNSUPPORTED, "only the resident",
          cede_flow_compile(other, &(struct cede_source){.text = ""}, NULL));
    OK(cede_flow_destroy(other));
}

/* A source that fails leaves the flow as it was, and earlier kernels outlive one that does not. */
void case_later_sources(void)
{
    open_flow(NULL);
    add(0, 1);
    cede_flow_flush(flow);
    add(0, 1);
    FAILS(CEDE_INVALID_ARGUMENT, "(2): ", compile("\n#error as asked", "add", NULL));
    CHECK(strstr(cede_last_error(), "as asked") && strstr(cede_flow_compile_log(flow), "as asked"));
    void *again;
    OK(cede_flow_compile(flow, &(struct cede_source){"", .tasks = (const char *[]){"add"}, 1},
                         &again));
    add(0, 1);
    cede_flow_submit(flow, &(struct cede_task){again, ONE});
    CHECK(get(0) == 4);
}

/* NVRTC takes a second -DN without a word, for the earlier sources too. */
void case_later_options(void)
{
    open_bare_flow(CEDE_EXECUTOR_RESIDENT, &flow);
    OK(compile("__device__ void add(int *p) { *p += N; }\n#ifdef STEP\n#endif", "add", "-DN=8"));
    FAILS(CEDE_INVALID_ARGUMENT, "-DN=16 could change", compile("", "add", "-DN=16"));
    FAILS(CEDE_INVALID_ARGUMENT, "-DSTEP could change", compile("", "add", "-DSTEP"));
    FAILS(CEDE_INVALID_ARGUMENT, "--use_fast_math could", compile("", "add", "--use_fast_math"));
    OK(compile("", "add", "-DN=8"));
    OK(compile("", "add", "-DTEP=1"));
    OK(compile("", "add", "-I/usr/include"));
    OK(cede_flow_destroy(flow));
    flow = NULL;
}

/* Needs the real NVRTC, for its list of symbols. */
void case_variables(void)
{
    static const char text[] =
        "__device__ unsigned long long tally;\n"
        "__device__ void count_up(unsigned long long *out, int step)\n"
        "{ *out = tally += step; if (step < 0) printf(\"%f\", sin(1. * *out)); }";
    void *count;
    uint64_t seen;
    cede_buffer buffer;
    open_bare_flow(CEDE_EXECUTOR_RESIDENT, &flow);
    OK(cede_flow_compile(
        flow, &(struct cede_source){text, .tasks = (const char *[]){"count_up"}, 1}, &count));
    cede_flow_temporary(flow, sizeof seen, &buffer);
    struct cede_region out = cede_whole(buffer);
    for (int step = 0; step < 3; step++) {
        cede_flow_submit(
            flow,
            &(struct cede_task){count, CEDE_ARGS(cede_write(out), cede_value(&step, sizeof step))});
        cede_status status = cede_flow_compile(flow, &(struct cede_source){.text = ""}, NULL);
        CHECK(
            step ? status == CEDE_UNSUPPORTED &&
                       strstr(cede_last_error(), "tasks have changed the __device__ variable tally")
                 : status == CEDE_OK);
    }
    OK(cede_flow_read(flow, &out, &seen));
    CHECK(seen == 3);
    OK(cede_flow_destroy(flow));
    flow = NULL;
}

/* Prints whether the stand-in for NVRTC was called. */
void case_cache(void)
{
    cede_flow own;
    open_bare_flow(CEDE_EXECUTOR_RESIDENT, &own);
    const char *option = getenv("TEST_OPTION");
    OK(cede_flow_compile(
        own, &(struct cede_source){getenv("TEST_SOURCE"), .options = &option, option != NULL},
        NULL));
    puts(*cede_flow_compile_log(own) ? "compiled" : "found");
    OK(cede_flow_destroy(own));
}

/* Needs the real NVRTC. The test driver refuses what that makes, but only once it has been made. */
void case_compile(void)
{
    open_bare_flow(CEDE_EXECUTOR_RESIDENT, &flow);
    FAILS(
        CEDE_INVALID_ARGUMENT, "my \"file\".cu(3): error: identifier \"typo\" is undefined",
        compile("\uFEFF__device__ void f(int *p)\r\n{ int unused;\n    *p = typo;\n}", "f", NULL));
    CHECK(strstr(cede_flow_compile_log(flow), "*p = typo;"));
    FAILS(CEDE_INVALID_ARGUMENT, "\"missing\" is undefined", compile("", "missing", NULL));
    FAILS(CEDE_INVALID_ARGUMENT, "returns void",
          compile("__device__ int f() { return 0; }", "f", NULL));
    FAILS(CEDE_INVALID_ARGUMENT, "--nonsense", compile("", "f", "--nonsense"));
    FAILS(
        CEDE_INVALID_ARGUMENT, "too much shared",
        compile("__device__ void f(int *p) { __shared__ int a[1 << 16]; a[*p] = 1; *p = a[p[1]]; }",
                "f", NULL));
    void *found[2];
    struct cede_source source = {blocks_text, .tasks = block_tasks, 2,
                                 (const char *[]){"-I/an-archive", "-DDEPTH=8"}, 2};
    cede_status status = cede_flow_compile(flow, &source, found);
    CHECK(status == CEDE_OK || strstr(cede_last_error(), "cuModuleGetGlobal"));
    OK(cede_flow_destroy(flow));
    flow = NULL;
}

/* Blocks of many shapes follow each other, in a kernel that has to grow for them. */
void case_cooperation(void)
{
    static const uint32_t shapes[][3] = {{1, 1, 1},   {5, 3, 1},  {32, 1, 1},  {33, 1, 1},
                                         {8, 4, 2},   {7, 5, 3},  {256, 1, 1}, {1000, 1, 1},
                                         {32, 16, 2}, {100, 1, 1}};
    static uint64_t all[WORDS];
    struct {
        double x, y;
    } pair = {0, 1000};
    void *found[2];
    open_flow(NULL);
    OK(cede_flow_compile(flow, &(struct cede_source){blocks_text, .tasks = block_tasks, 2}, found));
    size_t shape_count = sizeof shapes / sizeof *shapes, room = WORDS / shape_count;
    for (size_t i = 0; i < shape_count; i++) {
        const uint32_t *shape = shapes[i];
        cede_flow_submit(flow, &(struct cede_task){.kernel = found[1]});
        cede_flow_submit(
            flow,
            &(struct cede_task){found[0],
                                .grid = {2, 3},
                                {shape[0], shape[1], shape[2]},
                                .shared_bytes = 8192 + (uint32_t)i * 20000,
                                CEDE_ARGS(cede_write(span(i * room, room)),
                                          cede_value(&(char){9}, 1), cede_value(&pair, sizeof pair),
                                          cede_value(&(short){3}, sizeof(short)))});
        cede_flow_flush(flow);
    }
    struct cede_region region = cede_whole(words);
    OK(cede_flow_read(flow, &region, all));
    for (size_t i = 0; i < shape_count; i++) {
        uint64_t count = (uint64_t)shapes[i][0] * shapes[i][1] * shapes[i][2];
        for (uint64_t at = 0; at < room; at++)
            CHECK(all[i * room + at] ==
                  (at < 6 * count ? (count - 1 - at % count) * 3 + 1009 + count / 2 : 0));
    }
}
