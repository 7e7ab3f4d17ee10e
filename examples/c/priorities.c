/* Two host queues. The batch kernel stands still at cede_yield while the urgent queue has work.
 *
 *   cc priorities.c $(pkg-config --cflags --libs cede) && ./a.out */
#include <stdatomic.h>
#include <unistd.h>

#include "check.h"

static atomic_int rows_done;

static void process_row(void *const *args, uint64_t row)
{
    (void)args, (void)row;
    cede_yield();
    usleep(1000);
    rows_done++;
}

static void answer(void *const *args, uint64_t block)
{
    (void)block;
    int before = rows_done;
    usleep(20000);
    printf("request %d took 20 ms, in which the batch did %d rows\n", *(int *)args[0],
           rows_done - before);
}

int main(void)
{
    cede_queue batch, urgent;
    check(cede_queue_create_host(&batch));
    check(cede_queue_create_host(&urgent));
    check(cede_queue_set_priority(batch, CEDE_PRIORITY_LOW));
    check(cede_queue_set_priority(urgent, CEDE_PRIORITY_HIGH));

    check(cede_queue_submit(batch, &(struct cede_launch){process_row, .grid = {200}}, NULL));
    for (int request = 1; request <= 3; request++) {
        usleep(30000);
        struct cede_launch launch = {answer, .arg_count = 1, .args = (void *[]){&request},
                                     .arg_sizes = (size_t[]){sizeof request}};
        check(cede_queue_submit(urgent, &launch, NULL));
        check(cede_queue_wait(urgent, CEDE_ALL, CEDE_FOREVER));
    }

    check(cede_queue_destroy(urgent));
    check(cede_queue_destroy(batch)); /* waits for its work */
    printf("the batch did all %d rows\n", rows_done);
    return 0;
}
