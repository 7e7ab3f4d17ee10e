/* Flows: sequential control code in, parallel work out. Link with -lcede.
 *
 * Control code submits tasks and says what each reads and writes. The result is that of running
 * them one by one in that order. docs/flows.md is the manual.
 *
 * One thread at a time may call a flow's functions, and none of its tasks may; suspend, resume and
 * set_priority are for any thread. The first failure sticks until cede_flow_wait returns it, so
 * control code need check nothing else. */
#ifndef CEDE_FLOW_H
#define CEDE_FLOW_H

#include <cede/backend.h>

#ifdef __cplusplus
extern "C" {
#endif

/* None of these is ever reused, or 0. */
typedef struct cede_flow_handle *cede_flow;
typedef struct cede_group_handle *cede_group;
typedef uint64_t cede_buffer;
typedef uint64_t cede_template;

/* ---- Flows ---- */

enum cede_executor_kind {
    CEDE_EXECUTOR_HOST,      /* threads that steal work from each other */
    CEDE_EXECUTOR_SERIAL,    /* the calling thread, one task after another */
    CEDE_EXECUTOR_SIMULATED, /* runs nothing, and predicts the time from each task's cost_ns */
    CEDE_EXECUTOR_CUDA,
    CEDE_EXECUTOR_OPENCL,
    CEDE_EXECUTOR_RESIDENT, /* one CUDA kernel, whose blocks take the tasks */
};

struct cede_batch_info {
    uint64_t first_task; /* tasks count from 1 after each wait */
    uint64_t tasks, edges;
    bool replayed;
};

#define CEDE_FLOW_DEVICES_MAX 16

/* A device that a flow has besides the host. Its members are as in a flow's options. */
struct cede_flow_device {
    enum cede_executor_kind executor; /* CUDA or OpenCL */
    void *context, *device;
};

/* Any member may be 0. */
struct cede_flow_options {
    enum cede_executor_kind executor;
    uint32_t workers;     /* threads, streams or queues; one thread for each usable core */
    void *context;        /* a CUcontext, by default the current one; or a cl_context */
    void *device;         /* a cl_device_id, by default the context's first */
    size_t arena_bytes;   /* the budget of temporaries and variables; 256 MiB */
    size_t cache_bytes;   /* the budget of the plan cache; 64 MiB */
    uint32_t window;      /* the most tasks that may be unfinished, from 32 to 32768; 8192 */
    bool check;           /* verify that the iterations of parallel loops are independent */
    const char *dot_path; /* write the graph to this file, which destroy completes */

    /* Called as each batch goes to the executor. It may not use the flow. */
    void (*on_batch)(const struct cede_batch_info *batch, void *data);
    void *data;

    /* For the host and serial executors: devices that tasks may name. Buffers are host memory,
     * which is copied as needed, and is the flow's from its first task until the next wait. */
    const struct cede_flow_device *devices;
    uint32_t device_count;

    /* For a simulation: what handing a task to the workers takes. That is done for one at a time,
     * on one of their cores. */
    uint32_t submit_ns;
};

/* The options and statistics grow from release to release, and under `cede run` the library may be
 * newer than the program. So each goes with its size. */
CEDE_CHECKED cede_status cede_flow_create_sized(const struct cede_flow_options *options,
                                                cede_flow *flow_out, size_t size_bytes);

/* `options` may be NULL. */
__attribute__((warn_unused_result)) static inline cede_status
cede_flow_create(const struct cede_flow_options *options, cede_flow *flow_out)
{
    return cede_flow_create_sized(options, flow_out, sizeof *options);
}

/* Resumes the flow, waits for it and frees it, whatever status that wait returns. */
CEDE_API cede_status cede_flow_destroy(cede_flow flow);

/* Waits for every task. Returns the first failure and clears it, so that the flow can run again. */
CEDE_CHECKED cede_status cede_flow_wait(cede_flow flow, uint64_t timeout_ns);

/* Makes a failure of the control code's own stick, as in cede_flow_abort(flow, cede_fail(...)).
 * Later tasks are refused, an open body does not run, and an open run leaves no plan. */
CEDE_API cede_status cede_flow_abort(cede_flow flow, cede_status status);

/* Starts the tasks of a batch that is not yet full. */
CEDE_API cede_status cede_flow_flush(cede_flow flow);

/* As for a queue. While a flow is held, submission blocks once the window is full. */
CEDE_CHECKED cede_status cede_flow_set_priority(cede_flow flow, int priority);
CEDE_CHECKED cede_status cede_flow_suspend(cede_flow flow);
CEDE_CHECKED cede_status cede_flow_resume(cede_flow flow);

/* Totals since the flow was made. The first three count what has gone to the executor, and a body
 * once however often it runs. */
struct cede_flow_stats {
    uint64_t tasks, edges, batches;
    uint64_t cache_hits, cache_prefix_hits, cache_misses, cache_evictions;
    uint64_t cache_bytes;      /* in use now */
    uint64_t arena_peak_bytes; /* the most that temporaries and variables held at once */
    uint64_t predicted_ns;     /* of a simulated flow, up to its last wait */
    uint32_t workers;
    uint64_t passes;      /* through the bodies of while and repeat, up to the last wait */
    uint64_t moved_bytes; /* to and from the options' devices */
};

CEDE_CHECKED cede_status cede_flow_get_stats_sized(cede_flow flow,
                                                   struct cede_flow_stats *stats_out,
                                                   size_t size_bytes);

__attribute__((warn_unused_result)) static inline cede_status
cede_flow_get_stats(cede_flow flow, struct cede_flow_stats *stats_out)
{
    return cede_flow_get_stats_sized(flow, stats_out, sizeof *stats_out);
}

/* ---- Buffers ---- */

/* Borrows memory: an address on the host or the CUDA device, or a cl_mem. It must live until the
 * tasks that use it have run. Buffers may overlap. */
CEDE_API cede_status cede_flow_buffer(cede_flow flow, void *memory, size_t size_bytes,
                                      cede_buffer *buffer_out);

/* Takes room in the arena from its first write until its release. */
CEDE_API cede_status cede_flow_temporary(cede_flow flow, size_t size_bytes,
                                         cede_buffer *buffer_out);

/* A temporary that each cede_write of its whole gives fresh room, so that the writer need not wait
 * for those that use the old value. A task may read the old value and write the new. */
CEDE_API cede_status cede_flow_variable(cede_flow flow, size_t size_bytes, cede_buffer *buffer_out);

/* No later task will use the buffer. It does not wait for the earlier ones. */
CEDE_API cede_status cede_flow_release(cede_flow flow, cede_buffer buffer);

#define CEDE_REST SIZE_MAX /* as the size of a range: up to the buffer's end */

/* A range of bytes or, if it has a pitch, `rows` ranges that begin that far apart. */
struct cede_region {
    cede_buffer buffer;
    size_t offset_bytes, size_bytes, rows, pitch_bytes;
};

static inline struct cede_region cede_tile(cede_buffer buffer, size_t offset_bytes,
                                           size_t row_bytes, size_t rows, size_t pitch_bytes)
{
    struct cede_region region = {buffer, offset_bytes, row_bytes, rows, pitch_bytes};
    return region;
}

static inline struct cede_region cede_range(cede_buffer buffer, size_t offset_bytes,
                                            size_t size_bytes)
{
    return cede_tile(buffer, offset_bytes, size_bytes, 1, 0);
}

static inline struct cede_region cede_whole(cede_buffer buffer)
{
    return cede_range(buffer, 0, CEDE_REST);
}

/* Waits for the tasks that write the region, and copies it to the host with its rows packed. It
 * returns a failure that it meets, and leaves that for the wait to clear. */
CEDE_CHECKED cede_status cede_flow_read(cede_flow flow, const struct cede_region *region, void *to);

/* ---- Tasks ---- */

enum cede_access {
    CEDE_VALUE = 0,
    CEDE_READ = 1,
    CEDE_WRITE = 2,
    CEDE_UPDATE = CEDE_READ | CEDE_WRITE,
};

/* A region, or else a value of region.size_bytes, which submission copies. */
struct cede_task_arg {
    enum cede_access access;
    struct cede_region region;
    const void *value;
};

static inline struct cede_task_arg cede_use(enum cede_access access, struct cede_region region)
{
    struct cede_task_arg arg = {access, region, NULL};
    return arg;
}

#define cede_read(region) cede_use(CEDE_READ, region)
#define cede_write(region) cede_use(CEDE_WRITE, region)
#define cede_update(region) cede_use(CEDE_UPDATE, region)

static inline struct cede_task_arg cede_value(const void *value, size_t size_bytes)
{
    struct cede_task_arg arg = {CEDE_VALUE, {0, 0, size_bytes, 0, 0}, value};
    return arg;
}

/* A host kernel. args[i] points to a region's first byte, or to a value that it must not change.
 * It is called for each block of the grid, perhaps on several threads at once. It fails with
 * `return cede_fail(...)`. */
typedef cede_status cede_task_kernel(void *const *args, uint64_t block);

/* Runs on the host and enqueues its work on `queue`, a CUstream or cl_command_queue, without
 * waiting. A region's args[i] is its address on the CUDA device, or points to a cede_opencl_region.
 * On the host executors `queue` is NULL, and it does the work itself. */
typedef cede_status cede_task_call(void *const *args, void *queue);

struct cede_opencl_region {
    void *memory; /* a cl_mem */
    size_t offset_bytes;
};

/* `count` of the flow's workers from `first` on. A count of 0 means all the rest. */
struct cede_workers {
    uint32_t first, count;
};

#define CEDE_FIRST_DEVICE 0x10000 /* as a worker's number */

/* One of the options' devices. A task that goes there has a kernel or call of that device's kind.
 */
static inline struct cede_workers cede_on_device(uint32_t index)
{
    struct cede_workers workers = {CEDE_FIRST_DEVICE + index, 1};
    return workers;
}

/* Where a task that names no workers goes, unless its loop names a device. */
static inline struct cede_workers cede_on_host(void)
{
    struct cede_workers workers = {0, UINT32_MAX};
    return workers;
}

/* One of the words that each member of a group has. Words start at 0. */
struct cede_signal {
    cede_group group;
    uint32_t rank, index;
    uint64_t value;
    uint64_t timeout_ns; /* of a wait; 0 means a minute */
};

#define CEDE_TASK_ARGS_MAX 1024
#define CEDE_TASK_VALUE_BYTES_MAX 4096 /* of a task's values together */

/* It has a kernel or a call, or else only signals. */
struct cede_task {
    void *kernel; /* a cede_task_kernel, a CUfunction or CUkernel, or a cl_kernel */
    cede_task_call *call;
    const char *name; /* for messages and graphs; borrowed until the flow is destroyed */
    const struct cede_task_arg *args;
    uint32_t arg_count;
    uint32_t grid[3], block[3], shared_bytes; /* as in a cede_launch */
    struct cede_workers workers;              /* that may run it */
    uint64_t cost_ns;                         /* of each block, for a simulation */
    const struct cede_signal *await;          /* first wait until the word is at least this */
    const struct cede_signal *post;           /* afterwards set the word to this */
};

/* In a task's initialiser in C: {.kernel = f, CEDE_ARGS(cede_read(a), cede_write(b))}. */
#define CEDE_ARGS(...)                                   \
    .args = (const struct cede_task_arg[]){__VA_ARGS__}, \
    .arg_count =                                         \
        sizeof((const struct cede_task_arg[]){__VA_ARGS__}) / sizeof(struct cede_task_arg)

/* Adds a task to the open batch. It blocks while the window, or 32 batches, are unfinished. */
CEDE_API cede_status cede_flow_submit(cede_flow flow, const struct cede_task *task);

/* ---- Templates ---- */

#define CEDE_TEMPLATE_MAX 1024 /* tasks, and formals */

/* In a template's tasks, the buffer that stands for a formal region from its first byte on. */
#define CEDE_FORMAL(index) ((cede_buffer)(index) + 1)

/* In a template's tasks, a formal value. */
static inline struct cede_task_arg cede_formal_value(uint32_t index)
{
    return cede_use(CEDE_VALUE, cede_whole(CEDE_FORMAL(index)));
}

/* Analyses tasks over formals, each of which gives an access and a shape, and no buffer or offset.
 * The template lasts as long as the flow. */
CEDE_API cede_status cede_flow_template(cede_flow flow, const struct cede_task_arg *formals,
                                        uint32_t formal_count, const struct cede_task *tasks,
                                        uint32_t task_count, cede_template *template_out);

/* Submits a template's tasks. Each argument has the access and shape of its formal. */
CEDE_API cede_status cede_flow_instantiate(cede_flow flow, cede_template which,
                                           const struct cede_task_arg *args, uint32_t arg_count);

/* ---- Parallel loops ---- */

struct cede_loop {
    uint32_t arenas;             /* equal parts of the free arena; by default, up to one a worker */
    struct cede_workers workers; /* for the tasks that name none */
};

/* A loop comes after all earlier tasks and before all later ones, and no iteration waits for
 * another. Call next before each. An iteration's temporaries and variables come from the next of
 * the arenas, and are released at its end. Loops do not nest. `loop` may be NULL. */
CEDE_API cede_status cede_flow_loop_begin(cede_flow flow, const struct cede_loop *loop);
CEDE_API cede_status cede_flow_loop_next(cede_flow flow);
CEDE_API cede_status cede_flow_loop_end(cede_flow flow);

/* ---- Branches and loops on results ---- */

#define CEDE_CONTROL_DEPTH_MAX 16
#define CEDE_PASS_LIMIT 1000000

/* All but `word` may be 0. */
struct cede_control {
    struct cede_region word; /* an aligned, unsigned integer of 1, 2, 4 or 8 bytes */
    const char *name;        /* as a task's */
    uint64_t limit;          /* a loop that needs more passes fails; by default CEDE_PASS_LIMIT */
    uint64_t signal_step;    /* each pass adds this much more to the values of the body's signals */
    uint64_t expected;       /* for a simulation: the word, or the passes of a while */
};

/* The control code up to the matching end runs once, and its tasks are a body. That runs if the
 * word is not 0; while it is not 0, which is tested before each pass; or as many times as the word
 * says at first. What follows an else runs if the word is 0.
 *
 * Each counts as a task that comes after all earlier ones, as each pass does, and before all later
 * ones. They nest, and may be in a run but not in a parallel loop. A body's temporaries are
 * released at its end, and variables from outside are written in place. Its control code cannot
 * read or wait. The resident executor decides on the device; with the others, the outermost end and
 * a run's replay block until the last word has been read. */
CEDE_API cede_status cede_flow_if(cede_flow flow, const struct cede_control *control);
CEDE_API cede_status cede_flow_else(cede_flow flow);
CEDE_API cede_status cede_flow_while(cede_flow flow, const struct cede_control *control);
CEDE_API cede_status cede_flow_repeat(cede_flow flow, const struct cede_control *control);
CEDE_API cede_status cede_flow_end(cede_flow flow);

/* ---- The plan cache ---- */

struct cede_run {
    const void *key; /* all that decides which tasks are submitted, and their values */
    size_t key_bytes;
    const cede_buffer *buffers; /* every borrowed buffer that the tasks use */
    uint32_t buffer_count;
    uint64_t signal_base; /* added to the value of every signal */
};

/* Replays the plan of an earlier run with this key, on these buffers. If *live_out is true, the
 * control code must run: there is no plan, or only its start, whose tasks submit then passes over.
 * Call end either way.
 *
 * A run comes after all earlier tasks and before all later ones. It may use no temporary or
 * variable but its own, which its end releases. Runs do not nest. */
CEDE_API cede_status cede_flow_run_begin(cede_flow flow, const struct cede_run *run,
                                         bool *live_out);
CEDE_API cede_status cede_flow_run_end(cede_flow flow);

/* ---- Groups of processes ---- */

#define CEDE_GROUP_SIZE_MAX 256
#define CEDE_GROUP_SIGNALS 1024 /* the words of each member */

struct cede_group_options {
    const char *name; /* up to 128 bytes, without a slash */
    uint32_t rank, size;
    size_t shared_bytes; /* zeroed host memory that all members map */
    uint64_t timeout_ns; /* 0 means a minute */
};

/* Waits until one process of this user has joined for each rank. `shared_out` may be NULL.
 * A child that a member forks is not one, and cannot use the handle. */
CEDE_CHECKED cede_status cede_group_join(const struct cede_group_options *options,
                                         cede_group *group_out, void **shared_out);

/* Unmaps the shared memory, so wait first for the flows that use it. */
CEDE_API cede_status cede_group_leave(cede_group group);

#ifdef __cplusplus
}
#endif

#endif
