/* The actor is an ordinary OpenCL program that knows nothing of cede. It reads one command a line
 * and answers each with one line; a broken expectation ends it with status 1. */
#pragma once

#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* CL(Finish) is clFinish, as linked or as found in a dlopened loader. */
#ifdef ACTOR_DLSYM
void *find_in_loader(const char *name);
#define CL(name) ((__typeof__(&cl##name))find_in_loader("cl" #name))
#else
#define CL(name) cl##name
#endif

#define EXPECT(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition, 0))
#define CALL(name, ...) check(__FILE__, __LINE__, #name, CL(name)(__VA_ARGS__))
/* For calls that return an object and take a status last. */
#define MAKE(name, ...)                                \
    ({                                                 \
        cl_int status_;                                \
        void *made_ = CL(name)(__VA_ARGS__, &status_); \
        check(__FILE__, __LINE__, #name, status_);     \
        made_;                                         \
    })
/* Enqueues that do work go through these two, which count them. */
#define ENQUEUE(name, ...) ((void)launches++, CALL(Enqueue##name, __VA_ARGS__))
#define MAP(name, ...) ((void)launches++, MAKE(EnqueueMap##name, __VA_ARGS__))
#define NO_EVENTS 0, NULL, NULL

/* Defines a command. What it prints is its answer; argument is the rest of its line. */
#define COMMAND(name)                                              \
    static void command_##name(const char *argument);              \
    __attribute__((constructor)) static void register_##name(void) \
    {                                                              \
        command_add(#name, command_##name);                        \
    }                                                              \
    static void command_##name(__attribute__((unused)) const char *argument)

/* A command that needs no other, leaves nothing unfinished and must answer as it does without
 * cede. It is given a fresh in-order rig, which is checked afterwards. */
#define SCENARIO(name)                   \
    static void name(struct rig *rig);   \
    COMMAND(name)                        \
    {                                    \
        struct rig rig;                  \
        rig_init(&rig, queue_create(0)); \
        name(&rig);                      \
        rig_check(&rig);                 \
        rig_finish(&rig);                \
    }                                    \
    static void name(struct rig *rig)

/* What the step kernel leaves behind. A step that is lost, repeated or out of turn shows here. */
struct trail {
    cl_uint count;
    cl_uint out_of_turn;
    cl_uint spins; /* how long each step lasts */
};

/* A numbered series of steps on one queue, for one thread at a time. */
struct rig {
    _Alignas(128) volatile struct trail trail; /* buffer's own memory, on a CPU device */
    cl_command_queue queue;
    cl_kernel kernel;
    cl_mem buffer;
    size_t steps;
};

extern cl_device_id device;
extern cl_context context;
extern atomic_long launches;

_Noreturn void fail(const char *file, int line, const char *what, cl_int status);
void check(const char *file, int line, const char *what, cl_int status);
void command_add(const char *name, void (*run)(const char *argument));

cl_command_queue queue_create(cl_command_queue_properties properties);
cl_int event_status(cl_event event);
/* Waits for a callback, which OpenCL may run any time after its cause. */
void await(atomic_int *calls);

/* Takes over the caller's reference to queue. */
void rig_init(struct rig *rig, cl_command_queue queue);
/* Enqueues the next step. after and event_out may be NULL. */
void rig_step(struct rig *rig, cl_event after, cl_event *event_out);
void rig_steps(struct rig *rig, long count);
/* Enqueues steps that only their wait lists keep in turn, and returns the last one's event. */
cl_event rig_chain(struct rig *rig, cl_event after, int count);
/* Expects, by a blocking read, that every step so far ran once and in turn. */
void rig_check(struct rig *rig);
void rig_finish(struct rig *rig);
/* Frees what rigs share. */
void rigs_unload(void);
