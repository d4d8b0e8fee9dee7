/* What the standard forbids, but programs get away with on MPICH and Open MPI, gives the result that they expect.
 * ranks: 2
 */
#include "check.h"

#define WORLD MPI_COMM_WORLD

enum { MANY = 100000 };
static int rank, other, values[2 * MANY + 1];

static void fill(void) {
    for (int i = 0; i <= 2 * MANY; i++) values[i] = i + rank * 10;
}

static void overlapping_buffers(void) {
    MPI_Request request;
    fill(), MPI_Sendrecv(values, MANY, MPI_INT, other, 0, values, 2 * MANY, MPI_INT, other, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < 2 * MANY; i++) CHECK_EQ(values[i], i + (i < MANY ? other : rank) * 10);
    fill(), MPI_Isendrecv(values, MANY, MPI_INT, other, 0, values, MANY, MPI_INT, other, 0, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < MANY; i++) CHECK_EQ(values[i], i + other * 10);

    fill(), MPI_Allreduce(values, values + 1, MANY, MPI_INT, MPI_SUM, WORLD);
    for (int i = 0; i < MANY; i++) CHECK_EQ(values[i + 1], 2 * i + 10);
    fill(), MPI_Gather(values, MANY, MPI_INT, values, MANY, MPI_INT, 1, WORLD);
    for (int i = 0; i < MANY && rank == 1; i++) CHECK(values[i] == i && values[MANY + i] == i + 10);
}

static void one_buffer_for_in_place(void) {
    fill(), MPI_Allgather(values + rank, 1, MPI_INT, values, 1, MPI_INT, WORLD);
    CHECK(values[0] == 0 && values[1] == 11);
    fill(), MPI_Alltoallv(values, (int[]){1, 1}, (int[]){0, 1}, MPI_INT, values, (int[]){1, 1}, (int[]){0, 1}, MPI_INT, WORLD);
    CHECK(values[0] == rank && values[1] == rank + 10);
    fill(), MPI_Scan(values, values, MANY, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQ(values[7], rank == 0 ? 7 : 24);
    fill(), MPI_Reduce_local(values, values, MANY, MPI_INT, MPI_SUM);
    CHECK_EQ(values[7], 14 + rank * 20);
}

static void more_room_than_data(void) {
    int room[] = {-1, -1, -1, -1};
    fill(), MPI_Gatherv(values + 1, 1, MPI_INT, room, (int[]){2, 2}, (int[]){0, 2}, MPI_INT, 0, WORLD);
    CHECK(rank == 1 || (room[0] == 1 && room[1] == -1 && room[2] == 11 && room[3] == -1));
    MPI_Scatterv(values, (int[]){1, 1}, (int[]){5, 6}, MPI_INT, room, 4, MPI_INT, 0, WORLD);
    CHECK(room[0] == 5 + rank && room[1] == -1);
}

static void uncommitted_types(void) {
    MPI_Datatype type;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &type);
    fill(), MPI_Bcast(values, 2, type, 1, WORLD);
    CHECK(values[1] == 1 + rank * 10 && values[2] == 12);
    MPI_Type_free(&type);
}

static void sum_of_bytes(void) {
    unsigned char own = 100, sum;
    MPI_Allreduce(&own, &sum, 1, MPI_BYTE, MPI_SUM, WORLD);
    CHECK_EQ(sum, 200);
}

/* Intel's Fortran passes -1 for true. */
static void first_dimensions_of_a_grid(void) {
    int sizes[] = {-1, -1}, periods[2], at[2];
    MPI_Comm grid;
    MPI_Cart_create(WORLD, 2, (int[]){2, 1}, (int[]){-1, 0}, -1, &grid);
    MPI_Cart_get(grid, 1, sizes, periods, at);
    CHECK(sizes[0] == 2 && sizes[1] == -1 && periods[0] == 1 && at[0] == rank);
    MPI_Comm_free(&grid);
}

int main(void) {
    int level, index, length;
    MPI_T_cvar_handle setting;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &level), MPI_T_cvar_get_index("RANKWIRE_LENIENT", &index);
    MPI_T_cvar_handle_alloc(index, NULL, &setting, &length), MPI_T_cvar_write(setting, "1"), MPI_T_finalize();
    MPI_Init(NULL, NULL);
    rank = world_rank(), other = 1 - rank;
    overlapping_buffers(), more_room_than_data(), uncommitted_types(), first_dimensions_of_a_grid();
    one_buffer_for_in_place(), sum_of_bytes();
    return MPI_Finalize();
}
