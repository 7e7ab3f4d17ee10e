/* Every kind of enqueue that does work. Each reads what the one before it wrote. */
#include "actor.h"

enum {
    SIDE = 8,
    WORDS = SIDE * SIDE,
    ROW_BYTES = SIDE * 4,
    BYTES = WORDS * 4
};

static const size_t corner[3] = {0, 0, 0};

static void number(cl_uint words[WORDS])
{
    for (cl_uint i = 0; i < WORDS; i++)
        words[i] = i + 1;
}

static void print_digest(const cl_uint words[WORDS])
{
    cl_uint digest = 0;
    for (size_t i = 0; i < WORDS; i++)
        digest = digest * 31 + words[i];
    printf("%08x ", digest);
}

static cl_mem buffer_create(void)
{
    cl_uint zeros[WORDS] = {0};
    return MAKE(CreateBuffer, context, CL_MEM_COPY_HOST_PTR, BYTES, zeros);
}

static void print_and_release(struct rig *rig, cl_mem buffer)
{
    cl_uint words[WORDS];
    ENQUEUE(ReadBuffer, rig->queue, buffer, CL_TRUE, 0, BYTES, words, NO_EVENTS);
    print_digest(words);
    CALL(ReleaseMemObject, buffer);
}

SCENARIO(buffers)
{
    cl_uint in[WORDS];
    cl_uint out[WORDS];
    number(in);
    cl_mem both[] = {buffer_create(), buffer_create()};
    ENQUEUE(WriteBuffer, rig->queue, both[0], CL_FALSE, 0, BYTES, in, NO_EVENTS);
    ENQUEUE(FillBuffer, rig->queue, both[0], &in[6], 4, 16, 32, NO_EVENTS);
    ENQUEUE(MigrateMemObjects, rig->queue, 2, both, 0, NO_EVENTS);
    ENQUEUE(CopyBuffer, rig->queue, both[0], both[1], 8, 24, 128, NO_EVENTS);
    ENQUEUE(ReadBuffer, rig->queue, both[1], CL_FALSE, 0, BYTES, out, NO_EVENTS);
    CALL(Finish, rig->queue);
    print_digest(out);
    ENQUEUE(WriteBuffer, rig->queue, both[0], CL_TRUE, 4, 64, out + 8, NO_EVENTS);
    memset(out, 0, sizeof out);
    print_and_release(rig, both[0]);
    print_and_release(rig, both[1]);
}

SCENARIO(rectangles)
{
    const size_t here[] = {4, 1, 0};
    const size_t there[] = {8, 2, 0};
    const size_t region[] = {16, 5, 1};
    cl_uint in[WORDS];
    cl_uint out[WORDS] = {0};
    number(in);
    cl_mem from = buffer_create();
    cl_mem to = buffer_create();
    ENQUEUE(WriteBufferRect, rig->queue, from, CL_FALSE, here, there, region, ROW_BYTES, 0, 24, 0,
            in, NO_EVENTS);
    ENQUEUE(CopyBufferRect, rig->queue, from, to, here, there, region, ROW_BYTES, 0, 28, 0,
            NO_EVENTS);
    ENQUEUE(ReadBufferRect, rig->queue, to, CL_TRUE, there, here, region, 28, 0, 20, 0, out,
            NO_EVENTS);
    print_digest(out);
    print_and_release(rig, from);
    print_and_release(rig, to);
}

SCENARIO(images)
{
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    const cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, .image_width = SIDE, .image_height = SIDE};
    const size_t whole[] = {SIDE, SIDE, 1};
    const size_t inside[] = {2, 3, 0};
    const size_t part[] = {4, 2, 1};
    const cl_uint colour[] = {9, 8, 7, 6};
    cl_uint words[WORDS];
    number(words);
    cl_mem from = MAKE(CreateImage, context, 0, &format, &shape, NULL);
    cl_mem to = MAKE(CreateImage, context, 0, &format, &shape, NULL);
    cl_mem buffer = buffer_create();
    ENQUEUE(WriteImage, rig->queue, from, CL_FALSE, corner, whole, 0, 0, words, NO_EVENTS);
    ENQUEUE(FillImage, rig->queue, from, colour, inside, part, NO_EVENTS);
    ENQUEUE(CopyImage, rig->queue, from, to, corner, corner, whole, NO_EVENTS);
    ENQUEUE(CopyImageToBuffer, rig->queue, to, buffer, corner, whole, 0, NO_EVENTS);
    ENQUEUE(CopyBufferToImage, rig->queue, buffer, to, 16, corner, part, NO_EVENTS);
    size_t pitch;
    cl_uint *mapped = MAP(Image, rig->queue, to, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, corner, whole,
                          &pitch, NULL, NO_EVENTS);
    printf("%zu ", pitch);
    mapped[0] += mapped[1];
    ENQUEUE(UnmapMemObject, rig->queue, to, mapped, NO_EVENTS);
    ENQUEUE(ReadImage, rig->queue, to, CL_TRUE, corner, whole, 0, 0, words, NO_EVENTS);
    print_digest(words);
    print_and_release(rig, buffer);
    CALL(ReleaseMemObject, from);
    CALL(ReleaseMemObject, to);
}

SCENARIO(shared_virtual_memory)
{
    cl_uint in[WORDS];
    number(in);
    cl_uint *shared = CL(SVMAlloc)(context, CL_MEM_READ_WRITE, BYTES, 0);
    EXPECT(shared);
    ENQUEUE(SVMMemcpy, rig->queue, CL_FALSE, shared, in, BYTES, NO_EVENTS);
    ENQUEUE(SVMMemFill, rig->queue, shared + 4, &in[6], 4, 32, NO_EVENTS);
    ENQUEUE(SVMMigrateMem, rig->queue, 1, (const void *[]){shared}, NULL, 0, NO_EVENTS);
    ENQUEUE(SVMMap, rig->queue, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, shared, BYTES, NO_EVENTS);
    shared[0] += shared[5];
    ENQUEUE(SVMUnmap, rig->queue, shared, NO_EVENTS);
    ENQUEUE(SVMMemcpy, rig->queue, CL_TRUE, in, shared, BYTES, NO_EVENTS);
    print_digest(in);
    /* A free takes no device time, so it is no launch. */
    CALL(EnqueueSVMFree, rig->queue, 1, (void *[]){shared}, NULL, NULL, NO_EVENTS);
}

SCENARIO(task)
{
    rig_steps(rig, 3);
    ENQUEUE(Task, rig->queue, rig->kernel, NO_EVENTS);
    CALL(Finish, rig->queue);
    EXPECT(rig->trail.out_of_turn == 1); /* a task has no offset, so it is step 0 */
    rig->trail.out_of_turn = 0;
    rig->steps++;
}

static void CL_CALLBACK step_natively(void *arguments)
{
    struct trail *trail = *(struct trail **)arguments;
    trail->count++;
}

SCENARIO(native_kernel)
{
    rig_steps(rig, 3);
    cl_mem argument = rig->buffer;
    ENQUEUE(NativeKernel, rig->queue, step_natively, &argument, sizeof(cl_mem), 1, &rig->buffer,
            (const void *[]){&argument}, NO_EVENTS);
    rig->steps++;
    rig_steps(rig, 3);
}

SCENARIO(blocking_map_after_kernels)
{
    rig_steps(rig, 50);
    struct trail *trail =
        MAP(Buffer, rig->queue, rig->buffer, CL_TRUE, CL_MAP_READ, 0, sizeof *trail, NO_EVENTS);
    EXPECT(trail->count == 50);
    ENQUEUE(UnmapMemObject, rig->queue, rig->buffer, trail, NO_EVENTS);
}

SCENARIO(fill_pattern_overwritten)
{
    cl_mem buffer = buffer_create();
    cl_uint pattern = 7;
    cl_uint last = 0;
    rig_steps(rig, 50);
    ENQUEUE(FillBuffer, rig->queue, buffer, &pattern, sizeof pattern, 0, BYTES, NO_EVENTS);
    explicit_bzero(&pattern, sizeof pattern);
    ENQUEUE(ReadBuffer, rig->queue, buffer, CL_TRUE, BYTES - 4, 4, &last, NO_EVENTS);
    EXPECT(last == 7);
    print_and_release(rig, buffer);
}
