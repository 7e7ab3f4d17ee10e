/* Memory that another process allocated. */
#include <unistd.h>

#include "cuda.h"

/* THING FILE */
void share(void)
{
    CUipcMemHandle handle;
    MUST(cuIpcGetMemHandle(&handle, next_thing()->address));
    FILE *file = fopen(next_word(), "w");
    MUST(!file || fwrite(&handle, sizeof handle, 1, file) != 1 || fclose(file));
}

static void close_shared(const struct thing *thing)
{
    MUST(cuIpcCloseMemHandle(thing->address));
}

/* FILE: as a new thing. */
void open_shared(void)
{
    static const struct kind shared = {.name = "shared", .drop = close_shared};
    CUipcMemHandle handle = {0};
    CUdeviceptr address;
    FILE *file = fopen(next_word(), "r");
    MUST(!file || fread(&handle, sizeof handle, 1, file) != 1 || fclose(file));
    MUST(cuIpcOpenMemHandle_v2(&address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    *new_thing() = (struct thing){&shared, .address = address};
}

/* THING: answers a descriptor, which outlives an exec. */
void export_block(void)
{
    int fd;
    MUST(cuMemExportToShareableHandle(&fd, (uintptr_t)next_thing()->handle,
                                      CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
    printf("%d", dup(fd));
    close(fd);
}

/* DESCRIPTOR MIB: maps it, as a new thing. */
void import_block(void)
{
    CUmemGenericAllocationHandle handle;
    MUST(cuMemImportFromShareableHandle(&handle, (void *)next_number(),
                                        CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
    struct thing *thing = new_thing();
    thing->size_bytes = next_number() * MIB;
    map(thing, handle);
    MUST(cuMemRelease(handle));
}

/* THING BYTE */
void poke(void)
{
    CUdeviceptr address = next_thing()->address;
    MUST(cuMemsetD8_v2(address, (unsigned char)next_number(), 1));
    MUST(cuCtxSynchronize());
}

void peek(void)
{
    unsigned char byte;
    MUST(cuMemcpyDtoH_v2(&byte, next_thing()->address, 1));
    printf("%u", byte);
}
