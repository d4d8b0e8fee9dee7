/* Under MPI_THREAD_MULTIPLE, threads communicate and reduce at once, and one that blocks does not stop the others. */
#include "check.h"

#include <pthread.h>
#include <unistd.h>

enum { THREADS = 3, ROUNDS = 40, LONGEST = 20000 };

static MPI_Comm comms[THREADS];
static MPI_Request generalized;
static int rank, left, right;

/* Calls MPI from inside MPI. */
static void add(void *input, void *inout, int *length, MPI_Datatype *type) {
    CHECK_EQ(world_rank(), rank);
    MPI_Reduce_local(input, inout, *length, *type, MPI_SUM);
}

static void *work(void *own) {
    int thread = (MPI_Comm *)own - comms, out[LONGEST], in[LONGEST], sum;
    MPI_Op op;
    MPI_Op_create(add, 1, &op);
    for (int round = 0; round < ROUNDS; round++) {
        int count = round % 4 ? 1 : LONGEST;
        out[count - 1] = 1000 * thread + round + rank;
        MPI_Sendrecv(out, count, MPI_INT, right, thread, in, count, MPI_INT, left, thread, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        CHECK_EQ(in[count - 1], 1000 * thread + round + left);
        MPI_Allreduce(&round, &sum, 1, MPI_INT, round % 2 ? op : MPI_SUM, comms[thread]);
        CHECK_EQ(sum, round * world_size());
    }
    MPI_Op_free(&op);
    if (thread == 0) usleep(100000), MPI_Send(&rank, 1, MPI_INT, right, THREADS, MPI_COMM_WORLD);
    if (thread == 1) usleep(200000), MPI_Grequest_complete(generalized);
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    int provided, late;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    CHECK_EQ(provided, MPI_THREAD_MULTIPLE);
    rank = world_rank(), right = (rank + 1) % world_size(), left = (rank + world_size() - 1) % world_size();
    MPI_Grequest_start(NULL, NULL, NULL, NULL, &generalized);
    MPI_Request awaited = generalized;
    for (int t = 0; t < THREADS; t++) MPI_Comm_dup(MPI_COMM_WORLD, &comms[t]);
    for (int t = 0; t < THREADS; t++) CHECK_EQ(pthread_create(&threads[t], NULL, work, &comms[t]), 0);
    MPI_Recv(&late, 1, MPI_INT, left, THREADS, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQ(late, left);
    MPI_Wait(&awaited, MPI_STATUS_IGNORE);
    for (int t = 0; t < THREADS; t++) pthread_join(threads[t], NULL);
    return MPI_Finalize();
}
