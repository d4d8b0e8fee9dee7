/* A rank with threads is blocked only when all of them are.
 * ranks: 2
 * slow: yes
 */
#define LEVEL MPI_THREAD_MULTIPLE
#include "cases.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <time.h>

static pthread_t threads[2];

static void *receive(void *tag) {
    MPI_Recv(in + (long)tag, 1, MPI_INT, other, (long)tag, W, NO_STATUS);
    return NULL;
}

static void *idle(void *unused) {
    sem_t never;
    sem_init(&never, 0, 0);
    sem_wait(&never);
    return unused;
}

static void *send_later(void *unused) {
    usleep(2500000);
    MPI_Send(out, 1, MPI_INT, other, 1, W);
    return unused;
}

CASE(joined_threads_receive, 2, "deadlock, tag 1, another thread, tag 2") {
    for (long n = 0; n < 2; n++) pthread_create(&threads[n], NULL, receive, (void *)(n + 1));
    pthread_join(threads[0], NULL);
}

CASE(a_thread_is_idle_for_good, 2, "deadlock, MPI_Recv") {
    pthread_create(threads, NULL, idle, NULL);
    receive(NULL);
}

CASE(a_thread_sends_later, 2, "") {
    pthread_create(threads, NULL, send_later, NULL);
    receive((void *)1);
    pthread_join(threads[0], NULL);
}

static sem_t rung;

static void ring(int signal) { sem_post(&rung); }

static void *send_when_rung(void *unused) {
    while (sem_wait(&rung)) continue;
    MPI_Send(out, 1, MPI_INT, other, 1, W);
    return unused;
}

CASE(a_timer_wakes_a_thread, 2, "") {
    timer_t timer;
    sem_init(&rung, 0, 0);
    signal(SIGRTMIN, ring);
    CHECK(!timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN}, &timer));
    CHECK(!timer_settime(timer, 0, &(struct itimerspec){.it_value = {2, 500000000}}, NULL));
    pthread_create(threads, NULL, send_when_rung, NULL);
    receive((void *)1);
    pthread_join(threads[0], NULL);
}
