/* Mistakes with a GPU's memory that --check finds, on two ranks. The argument says which. */
#include "gpu.h"

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    start_cuda();
    enum { ITEMS = 100000 };
    char *out = allocate_as(ON_DEVICE, 4 * ITEMS), *in = allocate_as(ON_DEVICE, 8 * ITEMS);
    CUDA(cuMemsetD8_v2, out, 1, 4 * ITEMS);
    MPI_Request requests[3] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    int other = !world_rank();
    MPI_Irecv(in, ITEMS, strcmp(argv[1], "types") ? MPI_INT : MPI_FLOAT, other, 0, MPI_COMM_WORLD, requests);
    if (!strcmp(argv[1], "overlap")) MPI_Irecv(in + 400, ITEMS, MPI_INT, other, 1, MPI_COMM_WORLD, requests + 2);
    MPI_Isend(out, ITEMS, MPI_INT, other, 0, MPI_COMM_WORLD, requests + 1);
    if (!strcmp(argv[1], "change")) copy_anywhere(out + 4000, "new", 3);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    return MPI_Finalize();
}
