/* A stale copy of a request does not reach the request that took its place.
 * says: MPI_Wait, request has been completed
 */
#include "check.h"

int main(void) {
    MPI_Request request, stale;
    MPI_Init(NULL, NULL);
    MPI_Irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    stale = request;
    MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF), MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    MPI_Wait(&stale, MPI_STATUS_IGNORE); /* HERE */
    return MPI_Finalize();
}
