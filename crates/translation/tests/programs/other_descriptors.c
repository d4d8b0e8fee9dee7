/* Calls a routine of mpi_f08 as the compiler named by its argument would, with an array of two integers. */
#include <mpi.h>
#include <string.h>

void mpi_bcast_f08ts_(long *descriptor, MPI_Fint *count, MPI_Fint *datatype, MPI_Fint *root, MPI_Fint *comm, MPI_Fint *ierror);

int main(int argc, char **argv) {
    MPI_Fint numbers[2] = {0}, count = 2, root = 0, datatype = MPI_Type_c2f(MPI_INTEGER), comm = MPI_Comm_c2f(MPI_COMM_WORLD);
    /* The address, the element's size, an offset, flags, the rank, a reserved word; the count, step and lower bound. */
    long ifx[] = {(long)numbers, 4, 0, 5, 1, 0, 2, 4, 1};
    /* The address, the element's size, a version with the rank and the type; the lower bound, count and step. */
    long flang[] = {(long)numbers, 4, 20180515 | 1L << 32 | 9L << 40, 1, 2, 4};
    MPI_Init(&argc, &argv);
    mpi_bcast_f08ts_(strcmp(argv[1], "ifx") ? flang : ifx, &count, &datatype, &root, &comm, NULL);
    return MPI_Finalize();
}
