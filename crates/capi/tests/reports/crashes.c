/* A crash is reported with its stack, and inside a call with its buffer. A program's own handlers keep working.
 */
#define LEVEL MPI_THREAD_MULTIPLE
#include "../programs/cases.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* Room for 16384 ints, with nothing behind it. */
static int *short_buffer(void) {
    char *memory = mmap(NULL, 16 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(!mprotect(memory + 65536, 65536, PROT_READ | PROT_WRITE));
    return (int *)(memory + 65536);
}

static void store(volatile int *place) { *place = 1; }

CASE(send_past_the_end, 2, "rank 0, MPI_Send at, buffer, just past the end of 65536 bytes") {
    if (rank == 0) MPI_Send(short_buffer() + 16000, 1000, MPI_INT, 1, 0, W); /* HERE */
    else MPI_Recv(in, 1000, MPI_INT, 0, 0, W, NO_STATUS);
}

CASE(long_send_past_the_end, 2, "rank 0, MPI_Send at, of a buffer of 4194304 at, 1048576 MPI_INT") {
    if (rank == 0) MPI_Send(short_buffer(), MANY, MPI_INT, 1, 0, W); /* HERE */
    else MPI_Recv(in, MANY, MPI_INT, 0, 0, W, NO_STATUS);
}

CASE(receive_past_the_end, 2, "rank 1, MPI_Wait at, of a buffer of 4194304 at") {
    if (rank == 0) MPI_Recv(in, 0, MPI_INT, 1, 0, W, NO_STATUS), MPI_Send(out, MANY, MPI_INT, 1, 0, W);
    if (rank == 1) MPI_Irecv(short_buffer(), MANY, MPI_INT, 0, 0, W, requests), MPI_Send(out, 0, MPI_INT, 0, 0, W);
    if (rank == 1) MPI_Wait(requests, NO_STATUS); /* HERE */
}

CASE(reduce_past_the_end, 2, "MPI_Allreduce at, buffer") {
    MPI_Allreduce(rank ? short_buffer() : out, in, MANY, MPI_INT, MPI_SUM, W); /* HERE */
}

CASE(null_pointer, 2, "rank 1 was killed by SIGSEGV, null pointer, store at") {
    if (rank == 1) store(NULL); /* HERE */
}

CASE(null_function, 1, "tried to call address 0x0") {
    void (*volatile function)(void) = NULL;
    function(); /* HERE */
}

CASE(failed_assertion, 1, "SIGABRT, abort") {
    abort(); /* HERE */
}

static int descend(int depth) { return depth < 0 ? 0 : descend(depth + 1) + 1; }

CASE(stack_overflow, 1, "SIGSEGV, descend at, again and again") {
    struct rlimit limit = {1 << 20, 1 << 20};
    setrlimit(RLIMIT_STACK, &limit);
    descend(0);
}

static void *crash_in_thread(void *unused) {
    store(NULL);
    return unused;
}

CASE(threads_crash_together, 1, "SIGSEGV, crash_in_thread at") {
    pthread_t threads[3];
    for (int n = 0; n < 3; n++) pthread_create(&threads[n], NULL, crash_in_thread, NULL);
    pthread_join(threads[0], NULL);
}

static sigjmp_buf recovery;
static struct sigaction earlier;

static void recover(int number) { siglongjmp(recovery, number); }

static void pass_on(int number, siginfo_t *info, void *context) { earlier.sa_sigaction(number, info, context); }

__attribute__((constructor)) static void handle_before_mpi(void) { signal(SIGBUS, recover); }

/* The progress thread could be the first to touch a bad buffer, outside any call. */
__attribute__((constructor)) static void move_data_in_calls(void) { setenv("RANKWIRE_OVERLAP", "0", 1); }

CASE(an_earlier_handler_stays, 1, "") {
    CHECK(signal(SIGBUS, SIG_DFL) == recover);
}

CASE(a_handler_recovers, 2, "") {
    signal(SIGSEGV, recover);
    if (!sigsetjmp(recovery, 1)) store(NULL);
}

CASE(a_handler_is_put_back, 1, "SIGSEGV, store at") {
    signal(SIGSEGV, signal(SIGSEGV, recover));
    store(NULL); /* HERE */
}

CASE(a_handler_passes_a_fault_on, 1, "SIGSEGV, store at") {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO}, &earlier);
    store(NULL); /* HERE */
}

CASE(a_handler_passes_sigterm_on_and_goes_on, 2, "") {
    sigaction(SIGTERM, &(struct sigaction){.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO}, &earlier);
    if (earlier.sa_handler != SIG_DFL) raise(SIGTERM);
}

CASE(a_forked_child_crashes, 2, "") {
    int status;
    if (!fork()) store(NULL);
    CHECK(wait(&status) > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}
