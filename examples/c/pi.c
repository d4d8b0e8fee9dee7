/* Integrates 4 / (1 + x^2) from 0 to 1. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    const int intervals = 1000000;
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    double area = 0, pi;
    for (int i = rank; i < intervals; i += size) {
        double x = (i + 0.5) / intervals;
        area += 4 / (1 + x * x) / intervals;
    }
    MPI_Reduce(&area, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("pi = %.10f on %d ranks\n", pi, size);
    return MPI_Finalize();
}
