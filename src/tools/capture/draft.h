/* A capture in the making, on the launching thread. A source, one for each API, describes the
 * launch in it and reads the device for it. docs/captures.md specifies the manifest. */
#ifndef CEDE_TOOLS_CAPTURE_DRAFT_H
#define CEDE_TOOLS_CAPTURE_DRAFT_H

#include <cede/record.h>

#include "tools/capture/extents.h"
#include "tools/capture/link.h"

/* Memory that is stored before and after the launch. */
struct cede_region {
    uint64_t size_bytes;
    uint64_t address; /* 0 unless pointers can lead to it */
    void *handle;     /* the source's */
    uint64_t offset_bytes;
    uint32_t blob;
};

struct cede_draft {
    const struct cede_record *record;
    const struct cede_source *source;
    void *state; /* the source's; zeros at first */
    struct cede_link link;
    uint32_t blob_count;

    /* The manifest's members so far, each with a comma after it; and the items of two of them. */
    struct cede_sheet {
        FILE *file;
        char *text;
        size_t size_bytes, count;
    } members, arguments, memory;

    struct cede_region *regions;
    size_t region_count, region_room;
    /* What pointers may lead to, which the source lists. A value other than 0 marks a region. */
    struct cede_extents reachable;
};

enum cede_progress {
    CEDE_WORK_DONE,
    CEDE_WORK_PENDING,
    CEDE_WORK_BLOCKED, /* perhaps until the launching thread goes on */
    CEDE_WORK_FAILED,
};

/* A function that returns false has given up. */
struct cede_source {
    const char *api;
    const char *reached_kind; /* of the memory that pointers lead to */
    size_t state_bytes;
    bool (*open)(struct cede_draft *draft);
    /* Marks the work that the launch will wait for, or the launch itself; and polls that mark. */
    bool (*mark)(struct cede_draft *draft, bool launched);
    enum cede_progress (*poll)(struct cede_draft *draft);
    bool (*describe)(struct cede_draft *draft);
    bool (*read)(struct cede_draft *draft, const struct cede_region *region, uint64_t offset_bytes,
                 void *data_out, size_t size_bytes);
    void (*close)(struct cede_draft *draft); /* also after a failed open */
};

extern const struct cede_source cede_cuda_source, cede_opencl_source;

/* Has the command report why the launch cannot be captured. Returns false. */
bool cede_draft_give_up(struct cede_draft *draft, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#define CEDE_NO_MEMORY "the program is out of memory"

/* Each of these writes a member and a comma. */
void cede_put_text(FILE *file, const char *key, const char *text);
void cede_put_bytes(FILE *file, const char *key, const void *data, size_t size_bytes);
void cede_put_number(FILE *file, const char *key, uint64_t number);

/* An item of a list is an object, whose last member is its kind. End returns its index. */
FILE *cede_item_begin(struct cede_sheet *list);
size_t cede_item_end(struct cede_sheet *list, const char *kind);

/* Stores code or options as a blob, and names that in the manifest. Returns it, or 0. */
uint32_t cede_draft_add_code(struct cede_draft *draft, const char *key, const void *data,
                             size_t size_bytes);

/* Call between begin and end of an item of memory. */
bool cede_draft_add_region(struct cede_draft *draft, struct cede_region region);

/* Adds the memory that the pointers in some bytes lead to. */
bool cede_draft_follow(struct cede_draft *draft, const void *data, size_t size_bytes,
                       enum cede_stride stride);

/* Stores every region as it now is, and the first time those that they lead to. */
bool cede_draft_store_memory(struct cede_draft *draft, bool launched);

/* Reports a launch that needs no draft to be turned down. */
void cede_draft_refuse(const struct cede_record *record, uint64_t number, const char *dir,
                       const char *why);

/* Call finish whatever init returns. */
bool cede_draft_init(struct cede_draft *draft_out, const struct cede_record *record,
                     uint64_t number, const char *dir);
bool cede_draft_publish(struct cede_draft *draft);
void cede_draft_finish(struct cede_draft *draft);

#endif
