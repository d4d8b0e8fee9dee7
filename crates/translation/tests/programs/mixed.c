/* The C half of mixed.f90. */
#include <mpi.h>

void duplicate_in_c(MPI_Fint *comm, MPI_Fint *key, MPI_Fint *copy, MPI_Aint *value) {
    MPI_Comm made;
    MPI_Aint *found;
    int flag;
    MPI_Comm_dup(MPI_Comm_f2c(*comm), &made);
    MPI_Comm_get_attr(made, *key, &found, &flag);
    *value = flag ? *found : -1;
    *copy = MPI_Comm_c2f(made);
}

void set_in_c(MPI_Fint *comm, MPI_Fint *key, MPI_Aint *address) {
    static int anything;
    MPI_Comm_set_attr(MPI_Comm_f2c(*comm), *key, &anything);
    *address = (MPI_Aint)&anything;
}

static void multiply(void *from, void *into, int *count, MPI_Datatype *datatype) {
    for (int i = 0; i < *count && *datatype == MPI_INTEGER; i++) ((MPI_Fint *)into)[i] *= ((MPI_Fint *)from)[i];
}

void operation_in_c(MPI_Fint *op) {
    MPI_Op made;
    MPI_Op_create(multiply, 1, &made);
    *op = MPI_Op_c2f(made);
}

void receive_in_c(MPI_Fint *buffer, MPI_Fint *request) {
    MPI_Request made;
    MPI_Irecv(buffer, 1, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &made);
    *request = MPI_Request_c2f(made);
}

MPI_Fint tag_in_c(MPI_Fint *status) {
    MPI_Status converted;
    if (status == MPI_F_STATUS_IGNORE) return -1;
    MPI_Status_f2c(status, &converted);
    return converted.MPI_TAG;
}

void raise_in_c(void) { MPI_Comm_call_errhandler(MPI_COMM_WORLD, MPI_ERR_OTHER); }
