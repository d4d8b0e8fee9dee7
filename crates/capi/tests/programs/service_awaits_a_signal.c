/* A service that idles until a signal comes from outside is not in a deadlock, even if a trace handles that signal too.
 * ranks: 2
 * slow: yes
 * flags:
 * flags: --trace /dev/null
 * flags: --profile /dev/null
 */
#include "check.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

static sem_t stopping;

static void stop(int signal) { sem_post(&stopping); }

static void *receive(void *unused) {
    MPI_Recv(NULL, 0, MPI_INT, 1 - world_rank(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return unused;
}

int main(void) {
    int provided;
    char command[64];
    pthread_t receiver;
    sem_init(&stopping, 0, 0);
    signal(SIGTERM, stop);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    pthread_create(&receiver, NULL, receive, NULL);
    sprintf(command, "(sleep 3; kill -TERM %d) &", getpid());
    CHECK_EQ(system(command), 0);
    while (sem_wait(&stopping)) continue;
    MPI_Send(NULL, 0, MPI_INT, 1 - world_rank(), 0, MPI_COMM_WORLD);
    pthread_join(receiver, NULL);
    return MPI_Finalize();
}
