/* Bad arguments of messages, requests and collectives are refused with the right class, and leave MPI working. */
#include "check.h"

#define WORLD MPI_COMM_WORLD

int main(void) {
    int a[64] = {0}, b[64];
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Op sum = MPI_SUM;
    MPI_Datatype mixed;
    MPI_Init(NULL, NULL), return_errors();
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4}, (MPI_Datatype[]){MPI_INT, MPI_FLOAT}, &mixed);
    CHECK_EQ(MPI_Send(a, 0, mixed, MPI_PROC_NULL, 0, WORLD), MPI_SUCCESS);
    MPI_Type_commit(&mixed);

    CHECK_FAILS(MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
    CHECK_FAILS(MPI_Send(a, -1, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
    CHECK_FAILS(MPI_Send(a, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK);
    CHECK_FAILS(MPI_Send(a, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG);
    CHECK_FAILS(MPI_Recv(a, 1, MPI_INT, -99, 0, WORLD, MPI_STATUS_IGNORE), MPI_ERR_RANK);
    CHECK_FAILS(MPI_Irecv(a, 1, MPI_INT, 0, 0, MPI_COMM_NULL, &request), MPI_ERR_COMM);
    CHECK_FAILS(MPI_Mrecv(a, 1, MPI_INT, &message, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    CHECK_FAILS(MPI_Start(&request), MPI_ERR_REQUEST);
    CHECK_FAILS(MPI_Request_free(&request), MPI_ERR_REQUEST);
    CHECK_FAILS(MPI_Grequest_complete(request), MPI_ERR_REQUEST);

    CHECK_FAILS(MPI_Bcast(a, 1, MPI_INT, world_size(), WORLD), MPI_ERR_ROOT);
    CHECK_FAILS(MPI_Bcast(a, 1, MPI_INT, MPI_ROOT, WORLD), MPI_ERR_ROOT);
    CHECK_FAILS(MPI_Allreduce(a, a, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_FAILS(MPI_Exscan(a, a, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_FAILS(MPI_Allreduce(a, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_FAILS(MPI_Allreduce(a, b, 1, MPI_FLOAT, MPI_BAND, WORLD), MPI_ERR_OP);
    CHECK_FAILS(MPI_Allreduce(a, b, 1, MPI_BYTE, MPI_MAX, WORLD), MPI_ERR_OP);
    CHECK_FAILS(MPI_Allreduce(a, b, 1, mixed, MPI_SUM, WORLD), MPI_ERR_OP);
    CHECK_FAILS(MPI_Allreduce(a, b, 1, MPI_INT, MPI_REPLACE, WORLD), MPI_ERR_OP);
    CHECK_FAILS(MPI_Allgather(a + world_rank(), 1, MPI_INT, a, 1, MPI_INT, WORLD), MPI_ERR_BUFFER);
    CHECK_FAILS(MPI_Allgatherv(a, 1, MPI_INT, b, NULL, NULL, MPI_INT, WORLD), MPI_ERR_ARG);
    CHECK_FAILS(MPI_Alltoall_c(a, INT64_MAX, MPI_INT, b, INT64_MAX, MPI_INT, WORLD), MPI_ERR_COUNT);
    CHECK_FAILS(MPI_Gather(a, 2, MPI_INT, b, 1, MPI_INT, 0, MPI_COMM_SELF), MPI_ERR_TRUNCATE);
    CHECK_FAILS(MPI_Reduce_scatter_block(a, b, -1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_COUNT);
    CHECK_FAILS(MPI_Neighbor_allgather(a, 1, MPI_INT, b, 1, MPI_INT, WORLD), MPI_ERR_TOPOLOGY);
    CHECK_FAILS(MPI_Reduce_local(a, a, 1, MPI_INT, MPI_SUM), MPI_ERR_BUFFER);
    CHECK_FAILS(MPI_Op_free(&sum), MPI_ERR_OP);

    a[0] = 1, MPI_Allreduce(a, b, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQ(b[0], world_size());
    return MPI_Finalize();
}
