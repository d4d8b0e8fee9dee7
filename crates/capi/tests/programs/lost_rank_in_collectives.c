/* When a rank dies, every other rank's collective fails, though most of them never talk to it.
 * ranks: 5
 * slow: yes
 */
#include "cases.h"

#include <signal.h>

enum { LONG = 10000 };
static int ones[LONG], sums[LONG];
static MPI_Comm survivors;

static void lose_rank_3(void) {
    return_errors();
    MPI_Comm_split(W, rank == 3, 0, &survivors);
    MPI_Barrier(W);
    if (rank == 3) usleep(100000), raise(SIGKILL);
}

static void tell(int code) {
    MPI_Error_class(code, &code);
    int failed = code == MPI_ERR_PROC_ABORTED;
    if (!MPI_Allreduce(MPI_IN_PLACE, &failed, 1, MPI_INT, MPI_SUM, survivors) && failed == 4) fputs("all four failed\n", stderr);
    pause();
}

CASE(short_reduction, 5, "all four failed") {
    lose_rank_3();
    tell(MPI_Allreduce(ones, sums, 1, MPI_INT, MPI_SUM, W));
}

CASE(long_reduction, 5, "all four failed") {
    lose_rank_3();
    MPI_Iallreduce(ones, sums, LONG, MPI_INT, MPI_SUM, W, requests);
    tell(MPI_Wait(requests, NO_STATUS));
}

CASE(fence, 5, "all four failed") {
    MPI_Win window;
    MPI_Win_create(sums, sizeof sums, 1, MPI_INFO_NULL, W, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    lose_rank_3();
    tell(MPI_Win_fence(0, window));
}

CASE(collective_read, 5, "all four failed") {
    MPI_File file;
    CHECK_EQ(MPI_File_open(W, "/dev/null", MPI_MODE_RDONLY, MPI_INFO_NULL, &file), MPI_SUCCESS);
    lose_rank_3();
    tell(MPI_File_read_at_all(file, rank * sizeof sums, sums, LONG, MPI_INT, NO_STATUS));
}
