/* Device memory is host memory, at the same address. Each process has a device's memory to itself.
 * Every function declared here needs the driver's lock. */
#ifndef TESTS_CUDA_DRIVER_MEMORY_H
#define TESTS_CUDA_DRIVER_MEMORY_H

#include "driver.h"

#pragma GCC visibility push(hidden)

#define DEVICE_BYTES (UINT64_C(16) << 30)
#define GRANULE_BYTES (UINT64_C(2) << 20)
#define NO_DEVICE (-1)

struct range {
    struct owner owner;
    char *start;
    size_t size;
    enum range_kind {
        RANGE_HOST,
        RANGE_PLAIN,
        RANGE_OPENED, /* from another process */
        RANGE_POOLED,
        RANGE_GRAPH,
        RANGE_RESERVED, /* addresses alone, which mappings lie within */
        RANGE_MAPPING,
    } kind;
    int shared_fd; /* 0 until it is shared */
    void *source;  /* its pool, graph or block */
};

/* memory.c */

/* Owns what outlives contexts. */
extern struct CUctx_st no_context;

/* Never finds a reservation. */
struct range *find_range(CUdeviceptr address);
struct range *find_reservation(CUdeviceptr address);
struct range *add_range(CUcontext context, enum range_kind kind, CUdeviceptr start, size_t size);

/* Takes the wanted address if it is free, and else the lowest, so addresses are soon used again. */
CUresult place_range(CUcontext context, enum range_kind kind, size_t size, CUdeviceptr wanted,
                     struct range **range_out);

/* Puts a file there, or for -1 zeros. */
void map_pages(void *start, size_t size, int protection, int fd);

CUresult check_room(CUdevice device, uint64_t size);

/* What each of the other files has taken of a device. */
uint64_t array_bytes(CUdevice device);
uint64_t block_bytes(CUdevice device);
uint64_t pool_bytes(CUdevice device);

/* pools.c, for a range of a pool's or a graph's. A null stream frees at once. */
CUresult free_in_order(struct range *range, CUstream stream);

#pragma GCC visibility pop

#endif
