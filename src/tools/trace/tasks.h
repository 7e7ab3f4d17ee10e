#ifndef CEDE_TOOLS_TRACE_TASKS_H
#define CEDE_TOOLS_TRACE_TASKS_H

/* Call it once the spool has started. */
void cede_trace_tasks(void);

#endif
