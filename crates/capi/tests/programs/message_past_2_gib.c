/* A message of more than INT_MAX bytes arrives whole, and a user's operation gets as many elements in pieces.
 * ranks: 2
 * slow: yes
 */
#include "check.h"

#include <limits.h>

static const MPI_Count BYTES = (MPI_Count)INT_MAX + 4098, STEP = 1000003;
static char *data, *zeros;
static MPI_Count reduced;

static void count_elements(void *input, void *inout, int *length, MPI_Datatype *type) {
    CHECK(input == zeros + reduced && inout == data + reduced && *length > 0 && *type == MPI_CHAR);
    reduced += *length;
}

int main(void) {
    MPI_Init(NULL, NULL);
    CHECK((data = calloc(BYTES, 1)) && (zeros = calloc(BYTES, 1)));
    if (world_rank() == 0) {
        MPI_Op op;
        for (MPI_Count i = BYTES - 1; i >= 0; i -= STEP) data[i] = 1 + i % 101;
        MPI_Send_c(data, BYTES, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
        MPI_Op_create(count_elements, 1, &op), MPI_Reduce_local_c(zeros, data, BYTES, MPI_CHAR, op);
        CHECK_EQ(reduced, BYTES);
    } else {
        MPI_Status status;
        MPI_Count large;
        int small;
        MPI_Recv_c(data, BYTES, MPI_CHAR, 0, 0, MPI_COMM_WORLD, &status);
        MPI_Get_count_c(&status, MPI_CHAR, &large), MPI_Get_count(&status, MPI_CHAR, &small);
        CHECK(large == BYTES && small == MPI_UNDEFINED);
        for (MPI_Count i = BYTES - 1; i >= 0; i -= STEP) CHECK_EQ(data[i], 1 + i % 101);
    }
    return MPI_Finalize();
}
