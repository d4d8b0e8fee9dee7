/* What the cases about races share: a window on the array `in`. */
#include "cases.h"

static MPI_Win win;

static inline void create_window(void) {
    MPI_Win_create(in, sizeof in, sizeof *in, MPI_INFO_NULL, W, &win);
}

static inline void open_fence(void) {
    create_window();
    MPI_Win_fence(0, win);
}

static inline void close_fence(void) {
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
}

static inline void open_lock_all(void) {
    create_window();
    MPI_Win_lock_all(0, win);
}

static inline void close_lock_all(void) {
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

static inline void notify(int from, int to) {
    if (rank == from) MPI_Send(NULL, 0, MPI_INT, to, 0, W);
    if (rank == to) MPI_Recv(NULL, 0, MPI_INT, from, 0, W, NO_STATUS);
}

static inline MPI_Group group_of(int member) {
    MPI_Group all, one;
    MPI_Comm_group(W, &all);
    MPI_Group_incl(all, 1, &member, &one);
    return one;
}
