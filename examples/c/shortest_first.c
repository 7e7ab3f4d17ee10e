/* A policy of your own: the job whose work has been taking the least time goes first.
 *
 *   cc -shared -fPIC shortest_first.c -o shortest_first.so $(pkg-config --cflags cede)
 *   cede policy --custom shortest
 *   cede run --plugin ./shortest_first.so -- PROGRAM */
#include <cede/policy.h>
#include <stdio.h>

static struct cede_standing stand(const struct cede_contender *contender, uint64_t now_ns)
{
    (void)now_ns;
    uint64_t served_ns = contender->served_ns, typical_ns = contender->typical_ns;
    return (struct cede_standing){.sharing = CEDE_SHARING_ORDER,
                                  .order = served_ns > typical_ns ? served_ns : typical_ns};
}

__attribute__((constructor)) static void start(void)
{
    static const struct cede_policy policy = {
        .name = "shortest", .summary = "the shortest work first", .stand = stand};
    if (cede_policy_register(&policy) != CEDE_OK)
        fprintf(stderr, "shortest_first: %s\n", cede_last_error());
}
