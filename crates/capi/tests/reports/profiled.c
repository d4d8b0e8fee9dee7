/* Two ranks whose calls a profile must tell apart. With an argument, they wait at the end until they are killed. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static char data[100000];

/* Its frame has a different size from call to call. */
static void send_through_a_wrapper(int bytes) {
    volatile char room[bytes % 1000 + 1];
    room[0] = 0;
    MPI_Send(data, bytes + room[0], MPI_CHAR, 1, 0, MPI_COMM_WORLD); /* SENDS */
}

static void *ask(void *unused) {
    int found;
    MPI_Iprobe(0, 9, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE); /* ASKS */
    return unused;
}

int main(int count, char **arguments) {
    int rank, level;
    MPI_Request request;
    pthread_t thread;
    MPI_Init_thread(&count, &arguments, MPI_THREAD_SERIALIZED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < 50; step++) {
        if (rank == 0) {
            send_through_a_wrapper(64 + step); /* SHORT */
            send_through_a_wrapper(sizeof data); /* LONG */
        } else {
            MPI_Recv(data, 200, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            MPI_Irecv(data, sizeof data, MPI_CHAR, 0, 0, MPI_COMM_WORLD, &request); /* POSTS */
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        pthread_create(&thread, NULL, ask, NULL), pthread_join(thread, NULL);
    }
    MPI_Pcontrol(0);
    MPI_Barrier(MPI_COMM_WORLD); /* PAUSED */
    MPI_Pcontrol(1);

    /* Rank 0 is late only once it knows that rank 1 is on its way into the call. */
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_CHAR, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE), usleep(300000);
        MPI_Send(NULL, 0, MPI_CHAR, 1, 1, MPI_COMM_WORLD);
    } else {
        MPI_Sendrecv(NULL, 0, MPI_CHAR, 0, 1, NULL, 0, MPI_CHAR, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* WAITS */
    }
    MPI_Allreduce(MPI_IN_PLACE, data, 4, MPI_INT, MPI_MAX, MPI_COMM_WORLD); /* REDUCES */
    if (count > 1 && rank == 0) {
        MPI_Recv(NULL, 0, MPI_CHAR, 1, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE), usleep(100000);
        puts("ready"), fflush(stdout), sleep(100);
    } else if (count > 1) {
        MPI_Sendrecv(NULL, 0, MPI_CHAR, 0, 2, NULL, 0, MPI_CHAR, 0, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* HANGS */
    }
    return MPI_Finalize();
}
