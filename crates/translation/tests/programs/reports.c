/* What a prebuilt program is told. */
#include "../../../capi/tests/programs/cases.h"

int MPIX_Comm_revoke(MPI_Comm comm);

CASE(deadlock, 2, "deadlock, MPI_Recv at, 1 MPI_INT, tag 3") {
    MPI_Recv(in, 1, MPI_INT, other, 3, W, NO_STATUS); /* HERE */
}

CASE(second_wait, 1, "MPI_Wait at, request") {
    MPI_Ibarrier(W, &requests[0]);
    requests[1] = requests[0];
    MPI_Wait(&requests[0], NO_STATUS);
    MPI_Ibarrier(W, &requests[0]);
    MPI_Wait(&requests[1], NO_STATUS); /* HERE */
}

CASE(missing_extension, 1, "MPIX_Comm_revoke at, Rankwire does not have") {
    MPIX_Comm_revoke(W); /* HERE */
}

CASE(missing_extension_returns, 1, "") {
    return_errors();
    CHECK_FAILS(MPIX_Comm_revoke(W), MPI_ERR_UNSUPPORTED_OPERATION);
}
