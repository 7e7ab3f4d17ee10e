/* A plug-in that prints each record as a line of JSON, when it hears the last of it. */
#include <cede/record.h>
#include <stdio.h>

static const struct cede_subscriber subscriber;

/* The state counts the calls so far. */
static char *count_call(const struct cede_record *record)
{
    static char counts[4];
    char **state = (char **)cede_record_state(record, &subscriber);
    *state = *state ? *state + 1 : counts + 1;
    return counts;
}

static bool before(const struct cede_record *record, void *data)
{
    (void)data;
    return count_call(record);
}

static void after(const struct cede_record *record, void *data)
{
    (void)data;
    count_call(record);
}

static void print_arrays(const struct cede_record *record)
{
    printf("\"args\":[");
    for (uint32_t i = 0; i < record->arg_count; i++) {
        const struct cede_arg *arg = &record->args[i];
        printf("%s[%d,%zu,%zu,\"", i ? "," : "", arg->kind, arg->offset_bytes, arg->size_bytes);
        for (size_t at = 0; arg->value && at < arg->size_bytes; at++)
            printf("%02x", ((const unsigned char *)arg->value)[at]);
        printf("\"]");
    }
    printf("],\"pointers\":[");
    for (uint32_t i = 0; i < record->pointer_count; i++) {
        const struct cede_pointer *pointer = &record->pointers[i];
        printf("%s[%u,%u,%lu,%lu]", i ? "," : "", pointer->arg, pointer->offset_bytes,
               pointer->value - pointer->base, pointer->size_bytes);
    }
    printf("],\"waits\":[");
    for (uint32_t i = 0; i < record->wait_count; i++)
        printf("%s%lu", i ? "," : "", (uintptr_t)record->waits[i]);
    printf("],");
}

#define NUMBER(member) printf("\"" #member "\":%lu,", (unsigned long)record->member)
#define TRIPLE(member)                                                             \
    printf("\"" #member "\":[%lu,%lu,%lu],", record->member[0], record->member[1], \
           record->member[2])

static void timed(const struct cede_record *record, const struct cede_times *times, void *data)
{
    (void)data;
    const char *counts = count_call(record);
    flockfile(stdout);
    printf("{\"name\":\"%s\",\"symbol\":\"%s\",\"call\":\"%s\",", record->name, record->symbol,
           record->call);
    NUMBER(id), NUMBER(kind), NUMBER(flags), NUMBER(queue_id), NUMBER(graph_id), NUMBER(module);
    NUMBER(event), NUMBER(dimensions), NUMBER(shared_bytes), NUMBER(attribute_count),
        NUMBER(size_bytes);
    NUMBER(from.object), NUMBER(from.address), NUMBER(to.object), NUMBER(to.address);
    TRIPLE(grid), TRIPLE(block), TRIPLE(offset);
    print_arrays(record);
    printf("\"device\":%u,\"result\":%d,\"timed\":%d,\"calls\":%td}\n", record->device->index,
           record->result, times != NULL, (char *)*cede_record_state(record, &subscriber) - counts);
    funlockfile(stdout);
}

static const struct cede_subscriber subscriber = {CEDE_WITH_ARGS, NULL, before, after, timed};

__attribute__((constructor)) static void start(void)
{
    if (cede_record_subscribe(&subscriber) != CEDE_OK)
        puts(cede_last_error());
}
