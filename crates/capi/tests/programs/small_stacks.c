/* Checks, traces and reports take little more stack than the call itself, so they fit a user-level thread's.
 * ranks: 2
 * slow: yes
 * flags:
 * flags: --check
 * flags: --trace /dev/null
 * flags: --profile /dev/null
 */
#include "cases.h"

#include <sys/mman.h>
#include <ucontext.h>

/* Reading debug information takes several times the margin. */
enum { AMPLE = 1 << 20, MARGIN = 8 << 10, PAINT = 0x5a };

/* Runs `task` on a stack of about `bytes`, beyond which it faults, and gives how many it used. */
static int run_on_stack(void (*task)(void), int bytes) {
    ucontext_t scheduler, thread;
    int unused = 0;
    char *stack = (char *)mmap(NULL, 2 * AMPLE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + AMPLE;
    CHECK(!mprotect(stack, bytes, PROT_READ | PROT_WRITE) && !getcontext(&thread));
    memset(stack, PAINT, bytes);
    thread.uc_stack = (stack_t){.ss_sp = stack, .ss_size = bytes}, thread.uc_link = &scheduler;
    makecontext(&thread, task, 0);
    CHECK(!swapcontext(&scheduler, &thread));
    while (stack[unused] == PAINT) unused++;
    return bytes - unused;
}

static void receive(void), send_to_nobody(void);

static void send_to_self(void) {
    MPI_Sendrecv(out, 1, MPI_INT, rank, 0, in, 1, MPI_INT, rank, 0, W, NO_STATUS);
}

/* Alone, because a call that happens to receive from another rank goes deeper. */
CASE(the_first_call_from_a_line, 1, "") {
    int first = run_on_stack(send_to_self, AMPLE);
    CHECK(first <= run_on_stack(send_to_self, AMPLE) + MARGIN);
}

CASE(a_deadlock, 2, "deadlock, MPI_Recv") {
    int usual = 0;
    for (int round = 0; round < 10; round++) {
        if (rank == 1) usleep(20000), MPI_Ssend(out, 1, MPI_INT, 0, 0, W);
        int used = rank == 0 ? run_on_stack(receive, AMPLE) : 0;
        if (used > usual) usual = used;
    }
    if (rank == 0) run_on_stack(receive, usual + MARGIN);
}

static void receive(void) {
    MPI_Recv(in, 1, MPI_INT, other, 0, W, NO_STATUS); /* HERE */
}

CASE(a_bad_argument, 1, "MPI_Send, no rank 99") {
    return_errors();
    int usual = run_on_stack(send_to_nobody, AMPLE);
    MPI_Comm_set_errhandler(W, MPI_ERRORS_ARE_FATAL);
    run_on_stack(send_to_nobody, usual + MARGIN);
}

static void send_to_nobody(void) {
    MPI_Send(out, 1, MPI_INT, 99, 0, W); /* HERE */
}
