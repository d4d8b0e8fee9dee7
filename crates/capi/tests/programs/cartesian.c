/* Grids, against the arithmetic of rows and columns. */
#include "check.h"

static int rank, size;

static int kind_of(MPI_Comm comm) {
    int kind;
    MPI_Topo_test(comm, &kind);
    return kind;
}

/* Only the columns wrap round. */
static void check_grid(MPI_Comm grid, int rows, int columns) {
    int row = rank / columns, column = rank % columns, dims[2], periods[2], at[2], from, to;
    int heard[4] = {-1, -1, -1, -1};
    CHECK_EQ(kind_of(grid), MPI_CART);
    MPI_Cart_get(grid, 2, dims, periods, at);
    CHECK(dims[0] == rows && dims[1] == columns && !periods[0] && periods[1] && at[0] == row && at[1] == column);
    MPI_Cart_coords(grid, size - 1, 2, at);
    CHECK(at[0] == rows - 1 && at[1] == columns - 1);
    MPI_Cart_rank(grid, (int[]){row, column - 3 * columns}, &to);
    CHECK_EQ(to, rank);

    MPI_Neighbor_allgather(&rank, 1, MPI_INT, heard, 1, MPI_INT, grid);
    MPI_Cart_shift(grid, 0, 1, &from, &to);
    CHECK_EQ(from, row > 0 ? rank - columns : MPI_PROC_NULL);
    CHECK_EQ(to, row < rows - 1 ? rank + columns : MPI_PROC_NULL);
    CHECK(heard[0] == (row > 0 ? from : -1) && heard[1] == (row < rows - 1 ? to : -1));
    MPI_Cart_shift(grid, 1, -1, &from, &to);
    CHECK_EQ(from, row * columns + (column + 1) % columns);
    CHECK_EQ(to, row * columns + (column + columns - 1) % columns);
    CHECK(heard[2] == to && heard[3] == from);

    for (int keep = 0; keep < 4; keep++) {
        MPI_Comm slice;
        int keep_rows = keep / 2, keep_columns = keep % 2, count, width = keep_columns ? columns : 1;
        MPI_Cart_sub(grid, (int[]){keep_rows, keep_columns}, &slice);
        MPI_Cartdim_get(slice, &count);
        CHECK_EQ(count, keep_rows + keep_columns);
        MPI_Comm_size(slice, &count);
        CHECK_EQ(count, (keep_rows ? rows : 1) * width);
        MPI_Comm_rank(slice, &count);
        CHECK_EQ(count, keep_rows * row * width + keep_columns * column);
        MPI_Comm_free(&slice);
    }

    CHECK_FAILS(MPI_Cart_rank(grid, (int[]){rows, 0}, &to), MPI_ERR_ARG);
    CHECK_FAILS(MPI_Cart_coords(grid, size, 2, at), MPI_ERR_RANK);
    CHECK_FAILS(MPI_Cart_coords(grid, 0, 1, at), MPI_ERR_ARG);
    CHECK_FAILS(MPI_Cart_shift(grid, 2, 1, &from, &to), MPI_ERR_ARG);
    CHECK_FAILS(MPI_Graphdims_get(grid, &from, &to), MPI_ERR_TOPOLOGY);
}

static void a_grid_of_no_dimensions_is_one_point(void) {
    MPI_Comm point;
    int found;
    MPI_Cart_map(MPI_COMM_WORLD, 0, NULL, NULL, &found);
    CHECK_EQ(found, rank ? MPI_UNDEFINED : 0);
    MPI_Cart_create(MPI_COMM_WORLD, 0, NULL, NULL, 0, &point);
    CHECK_EQ(point == MPI_COMM_NULL, rank > 0);
    if (rank > 0) return;
    found = -1;
    MPI_Cart_rank(point, NULL, &found);
    CHECK_EQ(found, 0);
    CHECK_EQ(MPI_Cart_get(point, 0, NULL, NULL, NULL), MPI_SUCCESS);
}

int main(void) {
    MPI_Comm grid, made;
    MPI_Init(NULL, NULL);
    rank = world_rank(), size = world_size();
    return_errors();
    for (int rows = 1; rows <= size; rows++) {
        if (size % rows) continue;
        int dims[2] = {rows, 0};
        MPI_Dims_create(size, 2, dims);
        MPI_Cart_create(MPI_COMM_WORLD, 2, dims, (int[]){0, 5}, 1, &grid);
        MPI_Comm_split(grid, 0, 0, &made);
        CHECK_EQ(kind_of(made), MPI_UNDEFINED);
        MPI_Comm_dup(grid, &made);
        check_grid(grid, rows, size / rows);
        MPI_Comm_free(&grid);
        check_grid(made, rows, size / rows);
    }
    a_grid_of_no_dimensions_is_one_point();

    int dims[3] = {0};
    MPI_Dims_create(360, 3, dims);
    CHECK(dims[0] == 10 && dims[1] == 6 && dims[2] == 6);
    CHECK_FAILS(MPI_Dims_create(7, 2, (int[]){2, 0}), MPI_ERR_DIMS);
    CHECK_FAILS(MPI_Dims_create(4, 2, (int[]){-2, 0}), MPI_ERR_DIMS);
    CHECK_FAILS(MPI_Dims_create(0, 1, (int[]){0}), MPI_ERR_ARG);
    CHECK_FAILS(MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){size + 1}, dims, 0, &made), MPI_ERR_ARG);
    CHECK_FAILS(MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){-1, -1}, dims, 0, &made), MPI_ERR_DIMS);
    CHECK_FAILS(MPI_Cartdim_get(MPI_COMM_WORLD, dims), MPI_ERR_TOPOLOGY);
    return MPI_Finalize();
}
