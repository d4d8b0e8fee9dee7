/* A program's own MPI_ function replaces the library's, which never calls it. */
#include "check.h"

static int calls;

int MPI_Type_get_extent(MPI_Datatype datatype, MPI_Aint *lower_bound, MPI_Aint *extent) {
    calls++;
    return PMPI_Type_get_extent(datatype, lower_bound, extent);
}

int main(void) {
    MPI_Aint lower_bound, extent;
    MPI_Count large_lower_bound, large_extent;
    MPI_Init(NULL, NULL);
    MPI_Type_get_extent(MPI_DOUBLE, &lower_bound, &extent);
    CHECK_EQ(extent, sizeof(double));
    MPI_Type_extent(MPI_INT, &extent);
    MPI_Type_get_extent_c(MPI_INT, &large_lower_bound, &large_extent);
    CHECK_EQ(calls, 1);
    return MPI_Finalize();
}
