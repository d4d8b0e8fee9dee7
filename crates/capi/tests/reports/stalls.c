/* Rank 0 waits for a message that does not come, and rank 1 does what the argument says, until a signal ends them. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void compute(double seconds) {
    for (double end = MPI_Wtime() + seconds; MPI_Wtime() < end;) continue;
}

/* A quarter of a core's worth. */
static void *work(void *unused) {
    for (volatile unsigned sum = 0;; usleep(3000))
        for (int step = 0; step < 500000; step++) sum += step;
    return unused;
}

int main(int argc, char **argv) {
    int rank, provided, value, done = 0;
    MPI_Request request;
    pthread_t thread;
    MPI_Init_thread(&argc, &argv, strcmp(argv[1], "thread") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Irecv(&value, 1, MPI_INT, 1 - rank, 5, MPI_COMM_WORLD, &request);
    if (rank == 1 && !strcmp(argv[1], "thread")) pthread_create(&thread, NULL, work, NULL);
    if (rank == 0 || !strcmp(argv[1], "thread")) MPI_Wait(&request, MPI_STATUS_IGNORE); /* WAITS */
    if (!strcmp(argv[1], "spins")) while (!done) MPI_Test(&request, &done, MPI_STATUS_IGNORE); /* SPINS */
    if (!strcmp(argv[1], "naps")) while (!done) usleep(200000), MPI_Test(&request, &done, MPI_STATUS_IGNORE); /* NAPS */
    while (!done) compute(0.0002), usleep(1000), MPI_Test(&request, &done, MPI_STATUS_IGNORE); /* COMPUTES */
}
