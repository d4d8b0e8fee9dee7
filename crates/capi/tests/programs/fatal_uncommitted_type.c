/* A datatype must be committed before it carries data.
 * says: MPI_Bcast, MPI_Type_commit
 */
#include "check.h"

int main(void) {
    int values[3] = {0};
    MPI_Datatype triple;
    MPI_Init(NULL, NULL);
    MPI_Type_contiguous(3, MPI_INT, &triple);
    MPI_Bcast(values, 1, triple, 0, MPI_COMM_WORLD); /* HERE */
    return MPI_Finalize();
}
