/* A communicator's buffer goes before the process's, flushing makes room, and detaching gives the memory back. */
#include "check.h"

enum { BYTES = 1 << 20 };

int main(void) {
    static char small[MPI_BSEND_OVERHEAD], large[BYTES + MPI_BSEND_OVERHEAD], out[BYTES], in[BYTES];
    MPI_Request receive, flush;
    MPI_Count size;
    void *address;
    MPI_Init(NULL, NULL), return_errors();
    int right = (world_rank() + 1) % world_size();
    CHECK_FAILS(MPI_Bsend(out, 1, MPI_CHAR, right, 0, MPI_COMM_WORLD), MPI_ERR_BUFFER);
    MPI_Buffer_attach(small, sizeof small), MPI_Comm_attach_buffer(MPI_COMM_WORLD, large, sizeof large);
    CHECK_FAILS(MPI_Buffer_attach(large, sizeof large), MPI_ERR_BUFFER);
    CHECK_FAILS(MPI_Bsend(out, BYTES, MPI_CHAR, 0, 0, MPI_COMM_SELF), MPI_ERR_BUFFER);
    for (int round = 1; round <= 4; round++) {
        memset(out, round, BYTES);
        CHECK_EQ(MPI_Bsend(out, BYTES, MPI_CHAR, right, 0, MPI_COMM_WORLD), MPI_SUCCESS);
        memset(out, 0, BYTES);
        MPI_Irecv(in, BYTES, MPI_CHAR, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &receive);
        if (round % 2) MPI_Comm_flush_buffer(MPI_COMM_WORLD);
        else MPI_Comm_iflush_buffer(MPI_COMM_WORLD, &flush), MPI_Wait(&flush, MPI_STATUS_IGNORE);
        MPI_Wait(&receive, MPI_STATUS_IGNORE);
        CHECK(in[0] == round && in[BYTES - 1] == round);
    }
    MPI_Comm_detach_buffer_c(MPI_COMM_WORLD, &address, &size);
    CHECK(address == large && size == sizeof large);
    MPI_Buffer_detach_c(&address, &size);
    CHECK(address == small && size == sizeof small);
    /* Other ABIs have a smaller MPI_BSEND_OVERHEAD, so none may be needed. */
    MPI_Buffer_attach(large, BYTES);
    for (int i = 0; i < 4; i++) CHECK_EQ(MPI_Bsend(out, BYTES / 4, MPI_CHAR, 0, 0, MPI_COMM_SELF), MPI_SUCCESS);
    for (int i = 0; i < 4; i++) MPI_Recv(in, BYTES, MPI_CHAR, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Buffer_detach_c(&address, &size);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, -1);
    CHECK_EQ(MPI_Bsend(out, BYTES, MPI_CHAR, 0, 0, MPI_COMM_SELF), MPI_SUCCESS);
    MPI_Buffer_iflush(&flush), MPI_Recv(in, BYTES, MPI_CHAR, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    CHECK(MPI_Wait(&flush, MPI_STATUS_IGNORE) == MPI_SUCCESS && MPI_Buffer_flush() == MPI_SUCCESS);
    MPI_Buffer_detach_c(&address, &size);
    CHECK(address == MPI_BUFFER_AUTOMATIC);
    return MPI_Finalize();
}
