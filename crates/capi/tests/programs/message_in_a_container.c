/* A long message from a sender that is away arrives even where a process may not read another's memory.
 * ranks: 2
 */
#include "container.h"

#include <unistd.h>

enum { COUNT = 1 << 20 };

int main(void) {
    static int data[COUNT];
    MPI_Request request;
    MPI_Init(NULL, NULL);
    forbid(SYS_process_vm_readv), forbid(SYS_process_vm_writev);
    if (world_rank() == 0) {
        for (int i = 0; i < COUNT; i++) data[i] = i;
        MPI_Isend(data, COUNT, MPI_INT, 1, 0, MPI_COMM_WORLD, &request), usleep(200000);
    } else {
        MPI_Irecv(data, COUNT, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < COUNT; i++) CHECK_EQ(data[i], i);
    return MPI_Finalize();
}
