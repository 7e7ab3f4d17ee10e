/* A program for operators to act on. Its device is a host queue whose kernels sleep, so it costs
 * little CPU time. It answers each word on its input with how many blocks have run:
 *
 *   once      runs one block         flood     keeps the device busy from now on
 *   register  adds the policy "mine" progress  does nothing
 */
#include <cede/policy.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static atomic_long blocks;

static void must(cede_status status)
{
    if (status == CEDE_OK)
        return;
    fprintf(stderr, "%s\n", cede_last_error());
    exit(EXIT_FAILURE);
}

static void kernel(void *const *args, uint64_t block)
{
    (void)args, (void)block;
    usleep(1000);
    blocks++;
}

static void launch(cede_queue queue, uint32_t count)
{
    must(cede_queue_submit(queue, &(struct cede_launch){.kernel = kernel, .grid = {count}}, NULL));
}

static struct cede_standing stand(const struct cede_contender *contender, uint64_t now_ns)
{
    (void)now_ns;
    return (struct cede_standing){.tier = -contender->priority};
}

int main(void)
{
    static const struct cede_policy mine = {"mine", "lower priority first", 0, stand};
    cede_queue queue = NULL;
    for (char word[16]; scanf("%15s", word) == 1;) {
        bool once = !strcmp(word, "once"), flood = !strcmp(word, "flood");
        if ((once || flood) && !queue)
            must(cede_queue_create_host(&queue));
        if (once || flood)
            launch(queue, once ? 1 : INT32_MAX);
        if (once)
            must(cede_queue_wait(queue, CEDE_ALL, CEDE_FOREVER));
        if (!strcmp(word, "register"))
            must(cede_policy_register(&mine));
        printf("%ld\n", blocks);
        fflush(stdout);
    }
    return 0;
}
