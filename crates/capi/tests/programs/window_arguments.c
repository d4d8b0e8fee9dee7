/* What a window says of itself, and the errors that an origin gets.
 * ranks: 2
 */
#include "check.h"

#include <stdint.h>

static int rank, other, data[8], heard;
static MPI_Win win;

static void hear(MPI_Win *failed, int *code, ...) {
    CHECK(*failed == win);
    heard = *code;
}

static int put(int count, MPI_Aint at) { return MPI_Put(data, count, MPI_INT, other, at, count, MPI_INT, win); }

static void shared_parts_follow_each_other(void) {
    char *own, *start;
    int unit, *flavor, found;
    MPI_Aint bytes;
    MPI_Win_allocate_shared(3 + rank, 1 + rank, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &win);
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &flavor, &found);
    CHECK(found && *flavor == MPI_WIN_FLAVOR_SHARED);
    MPI_Win_shared_query(win, 1, &bytes, &unit, &start);
    CHECK(bytes == 4 && unit == 2);
    CHECK(start == own + (rank ? 0 : 3));
    *own = 'a' + rank;
    MPI_Win_fence(0, win);
    CHECK(start[0] == 'b' && start[-3] == 'a');
    MPI_Win_free(&win);
    CHECK(win == MPI_WIN_NULL);
    MPI_Win_allocate_shared(rank, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &win);
    MPI_Win_shared_query(win, 0, &bytes, &unit, &start);
    CHECK(bytes == 0 && start == NULL);
    MPI_Win_free(&win);
}

static void accesses_stay_inside(void) {
    static int exposed[4];
    MPI_Errhandler handler;
    MPI_Datatype backwards;
    MPI_Win_create(exposed, sizeof exposed, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_create_errhandler(hear, &handler), MPI_Win_set_errhandler(win, handler);
    CHECK_FAILS(MPI_Comm_set_errhandler(MPI_COMM_SELF, handler), MPI_ERR_ERRHANDLER);
    MPI_Errhandler_free(&handler);
    CHECK_FAILS(put(1, 0), MPI_ERR_RMA_SYNC);
    CHECK_FAILS(heard, MPI_ERR_RMA_SYNC);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win);
    CHECK_FAILS(put(1, 0), MPI_ERR_RMA_SYNC);
    CHECK_FAILS(MPI_Win_flush(other, win), MPI_ERR_RMA_SYNC);
    CHECK_FAILS(MPI_Win_free(&win), MPI_ERR_RMA_SYNC);
    MPI_Win_unlock(rank, win), MPI_Win_fence(0, win);
    CHECK_FAILS(put(1, 3), MPI_SUCCESS);
    CHECK_FAILS(put(2, 3), MPI_ERR_RMA_RANGE);
    CHECK_FAILS(put(1, -1), MPI_ERR_DISP);
    CHECK_FAILS(put(1, INT64_C(1) << 62), MPI_ERR_RMA_RANGE);
    MPI_Type_vector(2, 1, -2, MPI_INT, &backwards), MPI_Type_commit(&backwards);
    CHECK_FAILS(MPI_Get(data, 2, MPI_INT, other, 1, 1, backwards, win), MPI_ERR_RMA_RANGE);
    MPI_Type_free(&backwards);
    CHECK_FAILS(MPI_Put_c(data, 2, MPI_INT, other, 0, 1, MPI_INT, win), MPI_ERR_TRUNCATE);
    CHECK_FAILS(MPI_Accumulate(data, 1, MPI_FLOAT, other, 0, 1, MPI_INT, MPI_SUM, win), MPI_ERR_TYPE);
    CHECK_FAILS(MPI_Fetch_and_op(data, data + 1, MPI_FLOAT, other, 0, MPI_BOR, win), MPI_ERR_OP);
    CHECK_FAILS(MPI_Win_attach(win, data, 4), MPI_ERR_RMA_FLAVOR);
    CHECK_FAILS(MPI_Win_fence(1, win), MPI_ERR_ASSERT);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK_FAILS(put(1, 0), MPI_ERR_RMA_SYNC);
    MPI_Win stale = MPI_Win_f2c(MPI_Win_c2f(win));
    MPI_Win_free(&win);
    CHECK_FAILS(MPI_Win_fence(0, stale), MPI_ERR_WIN);
}

static void detached_memory_is_outside(void) {
    static int exposed[4];
    MPI_Aint at;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_attach(win, exposed, 8), MPI_Win_attach(win, exposed + 2, 8), MPI_Get_address(exposed, &at);
    CHECK_FAILS(MPI_Win_attach(win, exposed + 1, 8), MPI_ERR_RMA_ATTACH);
    MPI_Sendrecv_replace(&at, 1, MPI_AINT, other, 0, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Win_fence(0, win), data[3] = 7;
    CHECK_FAILS(put(4, at), MPI_SUCCESS);
    CHECK_FAILS(put(5, at), MPI_ERR_RMA_RANGE);
    MPI_Win_fence(0, win);
    CHECK_EQ(exposed[3], 7);
    MPI_Win_detach(win, exposed + 2);
    MPI_Win_fence(0, win);
    CHECK_FAILS(put(4, at), MPI_ERR_RMA_RANGE);
    CHECK_FAILS(put(2, at), MPI_SUCCESS);
    MPI_Win_fence(0, win), MPI_Win_free(&win);
}

int main(void) {
    void *base;
    MPI_Init(NULL, NULL), return_errors();
    rank = world_rank(), other = 1 - rank;
    MPI_Aint bytes = rank * (INT64_C(1) << 60);
    CHECK_FAILS(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win), MPI_ERR_NO_MEM);
    shared_parts_follow_each_other(), accesses_stay_inside(), detached_memory_is_outside();
    return MPI_Finalize();
}
