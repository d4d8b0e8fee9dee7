/* When a rank dies, the calls that wait for it return an error.
 * ranks: 2
 * slow: yes
 */
#include "cases.h"

#include <signal.h>

static void lose_rank_1(void) {
    return_errors();
    MPI_Barrier(W);
    if (rank == 1) usleep(100000), raise(SIGKILL);
}

static void tell(int code) {
    MPI_Error_class(code, &code);
    if (code == MPI_ERR_PROC_ABORTED) fputs("the call failed\n", stderr);
    pause();
}

CASE(receive, 2, "the call failed") {
    lose_rank_1();
    tell(MPI_Recv(in, 1, MPI_INT, 1, 0, W, NO_STATUS));
}

CASE(wildcard_probe, 2, "the call failed") {
    lose_rank_1();
    tell(MPI_Probe(MPI_ANY_SOURCE, 0, W, NO_STATUS));
}

CASE(polled_wildcard_receive, 2, "the call failed") {
    int done = 0, code = 0;
    lose_rank_1();
    MPI_Irecv(in, 1, MPI_INT, MPI_ANY_SOURCE, 0, W, requests);
    while (!done) code = MPI_Test(requests, &done, NO_STATUS), usleep(1000);
    tell(code);
}

CASE(reduction, 2, "the call failed") {
    lose_rank_1();
    tell(MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, W));
}
