/* Writes the graph for Graphviz, batch by batch. The tasks between two fences are a cluster. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "flow/planner.h"

cede_status cede_dot_open(const char *path, FILE **file_out)
{
    if (!(*file_out = fopen(path, "we")))
        return cede_fail(CEDE_INVALID_ARGUMENT, "cannot write %s: %s", path, strerror(errno));
    fputs("digraph flow {\nsubgraph cluster_0 {\n", *file_out);
    return CEDE_OK;
}

static void write_name(FILE *file, const char *name)
{
    for (; *name; name++) {
        if (*name == '&')
            fputs("&amp;", file);
        else if (*name == '"' || *name == '\\')
            fprintf(file, "\\%c", *name);
        else
            fputc((unsigned char)*name < ' ' ? ' ' : *name, file);
    }
}

void cede_dot_write(FILE *file, const struct cede_batch *batch, bool fenced)
{
    if (fenced && batch->first > 1)
        fprintf(file, "}\nsubgraph cluster_%" PRIu64 " {\n", batch->first);
    for (uint32_t i = 0; i < batch->count; i++) {
        const struct cede_op *op = &batch->ops[i];
        uint64_t id = batch->first + i;
        fprintf(file, "  n%" PRIu64 " [label=\"", id);
        if (op->kind != CEDE_OP_MOVE)
            fprintf(file, "%" PRIu64 "%s", batch->first_task + op->task, op->name ? " " : "");
        write_name(file, op->name ? op->name : "");
        fputs("\"];\n", file);
        for (uint32_t edge = 0; edge < op->edge_count; edge++)
            fprintf(file, "  n%" PRIu64 " -> n%" PRIu64 ";\n", id - op->edges[edge], id);
    }
}

cede_status cede_dot_close(FILE *file)
{
    fputs("}\n}\n", file);
    bool failed = ferror(file);
    if (fclose(file) != 0 || failed)
        return cede_fail(CEDE_OUT_OF_RESOURCES, "cannot write the graph: %s", strerror(errno));
    return CEDE_OK;
}
