/* The group "overlap": rank 0 starts an operation, computes, and then waits for it. Rank 1 waits at once, and then computes
 * as long. So a step takes twice that time unless the operation goes on while rank 0 computes. */
#include <time.h>

#include "trial.h"

enum { COMPUTED_MICROSECONDS = 20000 };

/* It goes by the thread's own processor time, so whatever a library's thread takes from it shows. */
static void compute(void) {
    struct timespec began, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &began);
    do clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    while ((now.tv_sec - began.tv_sec) * 1000000 + (now.tv_nsec - began.tv_nsec) / 1000 < COMPUTED_MICROSECONDS);
}

static void one_computes(const struct trial *trial) {
    int length = trial->count, sends = me == (trial->manner == RECEIVING);
    stamp(outbox, length, tick);
    if (trial->manner == NONBLOCKING) MPI_Iallreduce(outbox, inbox, length, MPI_BYTE, MPI_BOR, MPI_COMM_WORLD, pending);
    else if (sends) MPI_Isend(outbox, length, MPI_BYTE, other, 0, MPI_COMM_WORLD, pending);
    else MPI_Irecv(inbox, length, MPI_BYTE, other, 0, MPI_COMM_WORLD, pending);
    if (me == 0) compute();
    MPI_Wait(pending, MPI_STATUS_IGNORE);
    if (me == 1) compute();
    expect(trial, is_stamped(sends && trial->manner != NONBLOCKING ? outbox : inbox, length, tick));
    MPI_Barrier(MPI_COMM_WORLD);
}
