/* A copy of a handle that has been freed is refused, with the call and its line.
 * ranks: 2
 * slow: yes
 */
#include "cases.h"

CASE(communicator, 1, "MPI_Barrier, communicator has been freed") {
    MPI_Comm made, copy;
    MPI_Comm_dup(W, &made), copy = made, MPI_Comm_free(&made), MPI_Comm_dup(W, &made);
    MPI_Barrier(copy); /* HERE */
}

CASE(group, 1, "MPI_Group_size, has been freed") {
    MPI_Group made, copy;
    MPI_Comm_group(W, &made), copy = made, MPI_Group_free(&made), MPI_Comm_group(W, &made);
    MPI_Group_size(copy, in); /* HERE */
}

CASE(datatype, 1, "MPI_Send, has been freed") {
    MPI_Datatype made = strided(2, 2), copy = made;
    MPI_Type_free(&made);
    MPI_Send(out, 1, copy, 0, 0, W); /* HERE */
}

static void nothing(void *from, void *into, int *count, MPI_Datatype *type) {}

CASE(operation, 1, "MPI_Allreduce, has been freed") {
    MPI_Op made, copy;
    MPI_Op_create(nothing, 1, &made), copy = made, MPI_Op_free(&made), MPI_Op_create(nothing, 1, &made);
    MPI_Allreduce(out, in, 1, MPI_INT, copy, W); /* HERE */
}

CASE(info, 1, "MPI_Info_set, has been freed") {
    MPI_Info made, copy;
    MPI_Info_create(&made), copy = made, MPI_Info_free(&made), MPI_Info_create(&made);
    MPI_Info_set(copy, "key", "value"); /* HERE */
}

CASE(message, 1, "MPI_Mrecv, received already") {
    MPI_Message made, copy;
    MPI_Isend(out, 1, MPI_INT, 0, 0, W, requests);
    MPI_Mprobe(0, 0, W, &made, NO_STATUS), copy = made, MPI_Mrecv(in, 1, MPI_INT, &made, NO_STATUS);
    MPI_Mrecv(in, 1, MPI_INT, &copy, NO_STATUS); /* HERE */
}

CASE(persistent_request, 1, "MPI_Start, freed already") {
    MPI_Recv_init(in, 1, MPI_INT, 0, 0, W, requests), requests[1] = requests[0], MPI_Request_free(requests);
    MPI_Start(&requests[1]); /* HERE */
}
