/* A rank that waits in MPI_Finalize wakes about as seldom as one that waits in a barrier, which is ten times a second.
 * ranks: 3 */
#define _GNU_SOURCE
#include "check.h"

#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static long wake_ups(void) {
    struct rusage usage;
    CHECK_EQ(getrusage(RUSAGE_THREAD, &usage), 0);
    return usage.ru_nvcsw;
}

static long tenths_of_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 10 + now.tv_nsec / 100000000;
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    int is_late = world_rank() == 0;
    if (is_late) usleep(1500000);
    long before = wake_ups(), start = tenths_of_seconds();
    MPI_Finalize();
    /* A busy machine makes the wait longer, and the allowance with it. The rest is for locks and page faults. */
    CHECK(is_late || wake_ups() - before <= tenths_of_seconds() - start + 40);
    return 0;
}
