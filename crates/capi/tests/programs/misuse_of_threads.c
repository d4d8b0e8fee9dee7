/* A call from a thread that the level forbids.
 * ranks: 1
 * slow: yes
 * flags: --check
 */
#define LEVEL (strstr(argv[1], "funneled") ? MPI_THREAD_FUNNELED : MPI_THREAD_SERIALIZED)
#include "cases.h"

#include <pthread.h>

static void *barrier(void *unused) {
    MPI_Ibarrier(W, requests), MPI_Wait(requests, NO_STATUS);
    return unused;
}

static void call_in_another_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, barrier, NULL);
    pthread_join(thread, NULL);
}

static void reduce(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)in, (void)inout, (void)count, (void)type;
    call_in_another_thread();
}

CASE(funneled, 2, "MPI_Ibarrier at, MPI_THREAD_FUNNELED, which MPI_Init_thread at") {
    call_in_another_thread();
}

CASE(serialized, 2, "") {
    call_in_another_thread();
}

CASE(serialized_but_at_once, 2, "MPI_THREAD_SERIALIZED, while another thread is in MPI_Allreduce") {
    MPI_Op op;
    call_in_another_thread();
    MPI_Op_create(reduce, 1, &op);
    MPI_Allreduce(out, in, 1, MPI_INT, op, W); /* HERE */
}
