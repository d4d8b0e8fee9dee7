/* A window's deadlocks and faults are reported with their lines, and a long wait is no deadlock.
 * ranks: 2
 * slow: yes
 */
#include "cases.h"

static MPI_Win window(void) {
    MPI_Win win;
    MPI_Win_create(in, 16, sizeof(int), MPI_INFO_NULL, W, &win);
    return win;
}

CASE(put_outside, 2, "MPI_Put, bytes 12 to 20, outside the window") {
    MPI_Win win = window();
    MPI_Win_fence(0, win);
    MPI_Put(out, 2, MPI_INT, other, 3, 2, MPI_INT, win); /* HERE */
}

CASE(fence_skipped, 2, "deadlock, rank 0 waits for rank 1 in MPI_Win_fence, a window of MPI_COMM_WORLD") {
    MPI_Win win = window();
    if (rank == 0) MPI_Win_fence(0, win); /* HERE */
}

CASE(locks_in_opposite_orders, 2, "deadlock, MPI_Win_lock, an exclusive lock on rank") {
    MPI_Win win = window();
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win), MPI_Barrier(W);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, other, 0, win); /* HERE */
}

CASE(wait_before_start, 2, "deadlock, MPI_Win_wait, MPI_Win_complete by rank") {
    MPI_Win win = window();
    MPI_Group all;
    MPI_Win_get_group(win, &all), MPI_Win_post(all, 0, win);
    MPI_Win_wait(win); /* HERE */
}

CASE(the_holder_is_slow, 3, "") {
    MPI_Win win = window();
    if (rank == 2) MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    MPI_Barrier(W);
    if (rank == 2) sleep(2), MPI_Win_unlock(0, win);
    if (rank == 1) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win), MPI_Win_unlock(0, win);
    MPI_Win_free(&win);
}
